#include "tools/nmt/arguments.h"

#include <algorithm>
#include <charconv>

#include "nmt/options/words.h"
#include "nmt/report/text.h"
#include "os/control/save_file.h"
#include "pageledger/nmt/report.h"
#include "tools/nmt/failure.h"

namespace pageledger::tool {
namespace {

std::chrono::milliseconds from_seconds(double seconds) {
  return std::chrono::round<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

}  // namespace

bool is_number(std::string_view word) noexcept {
  // A script may pass on the spaces of `ps -o pid=`, or the CR of a pid file.
  word = nmt::options::trimmed(word);
  return !word.empty() && std::all_of(word.begin(), word.end(), nmt::options::is_digit);
}

std::chrono::milliseconds Arguments::interval_or(double seconds) const {
  return from_seconds(interval_seconds.value_or(seconds));
}

std::optional<Process> Arguments::process_named(std::string_view name) const {
  name = nmt::options::trimmed(name);
  // As from "$(pidof ...)", when that has found nothing.
  if (name.empty())
    throw Failure(Exit::usage, "the target is empty. `nmt list` shows the processes that listen.");
  if (!is_number(name)) return std::nullopt;
  std::int32_t id = 0;
  std::from_chars(name.data(), name.data() + name.size(), id);
  if (id == 0) throw Failure(Exit::usage, "no process can have the id " + std::string(name));
  return Process{static_cast<ProcessId>(id), from_seconds(timeout_seconds)};
}

Process Arguments::process() const {
  if (const std::optional<Process> named = process_named(target)) return *named;
  throw Failure(Exit::usage,
                '"' + nmt::escaped(target) +
                    "\" is not a process id. `nmt list` shows the processes that listen.");
}

nmt::Snapshot Arguments::snapshot_of(std::string_view name, Parts parts) const {
  if (const std::optional<Process> named = process_named(name)) return named->snapshot(parts);
  const os::Result<nmt::Snapshot> loaded = nmt::load_snapshot(os::control::path_named(name));
  if (loaded) return *loaded;
  std::string message = nmt::escaped(name) + ": " + loaded.error().what;
  if (nmt::format_of_file(name).value_or(nmt::Format::json) != nmt::Format::json) {
    message +=
        "\nOnly JSON can be read back. Save it with `nmt export PID -o FILE.json`, or with "
        "PAGELEDGER=report=FILE.json.";
  }
  throw Failure(Exit::failed, message);
}

}  // namespace pageledger::tool

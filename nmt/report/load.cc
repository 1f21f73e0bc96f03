#include <cerrno>
#include <fstream>
#include <system_error>

#include "base/message.h"
#include "nmt/report/json_reader.h"
#include "nmt/report/snapshot_check.h"
#include "nmt/report/text.h"
#include "pageledger/nmt/report.h"

namespace pageledger::nmt {
namespace {

constexpr std::size_t max_snapshot_size = std::size_t{1} << 30;
constexpr os::Error snapshot_too_large{os::Errc::invalid_argument, 0,
                                       "cannot read the snapshot: it is larger than 1 GiB"};

os::Error snapshot_error(os::Errc code, const std::string& cause, int native = 0) {
  constexpr const char* start = "cannot read the snapshot";
  return {code, native, base::lasting_message(start + (": " + cause), start)};
}

os::Error file_error(int native) {
  return snapshot_error(native == EACCES || native == EPERM ? os::Errc::denied : os::Errc::io,
                        std::generic_category().message(native), native);
}

}  // namespace

os::Result<Snapshot> parse_snapshot(std::string_view json) {
  if (json.size() > max_snapshot_size) return snapshot_too_large;
  rapid::Document document;
  InputFault fault = parse_json(json, document);
  JsonReader::Names names;
  JsonReader reader(document, fault, names);
  std::uint32_t version = 0;
  reader("format_version", version);
  if (version > json_format_version) {
    Text cause;
    cause << "its format version is " << version << ", and this release reads up to "
          << json_format_version << "; use a newer release";
    return snapshot_error(os::Errc::unsupported, cause.take());
  }
  if (!fault && version == 0) fault = "there is no format version 0";
  std::vector<std::string> texts;
  reader("names", texts);
  for (std::string& text : texts) names.emplace_back(std::move(text));
  SnapshotData data;
  snapshot_json_keys(reader, data, data.stack_table.symbols.emplace());
  if (!fault) fault = find_inconsistency(data);
  if (fault) return snapshot_error(os::Errc::invalid_argument, *fault);
  return SnapshotAccess::wrap(std::move(data));
}

os::Result<Snapshot> load_snapshot(const std::filesystem::path& file) {
  std::error_code unknown;  // of a pipe's size, or of a missing file, which opening it reports
  if (std::filesystem::is_directory(file, unknown)) return file_error(EISDIR);
  const std::uintmax_t size = std::filesystem::file_size(file, unknown);
  if (!unknown && size > max_snapshot_size) return snapshot_too_large;
  std::ifstream stream(file, std::ios::binary);
  if (!stream) return file_error(errno);
  constexpr std::size_t step = std::size_t{1} << 16;
  std::string json;
  if (!unknown) json.reserve(size + step);
  while (stream && json.size() <= max_snapshot_size) {
    const std::size_t filled = json.size();
    json.resize(filled + step);
    stream.read(&json[filled], step);
    json.resize(filled + static_cast<std::size_t>(stream.gcount()));
  }
  if (stream.bad()) return file_error(errno);
  return parse_snapshot(json);
}

}  // namespace pageledger::nmt

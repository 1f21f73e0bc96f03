// What the command line has said.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/nmt/process.h"

namespace pageledger::tool {

// Each subcommand reads only those that it declares.
struct Arguments {
  std::string target;
  std::vector<std::string> words;  // what follows the target
  std::uint64_t scale = 1024;
  std::string format;
  std::string output;
  bool detail = false;
  bool resident = false;
  std::size_t sites = 5;
  std::optional<std::size_t> count;
  std::optional<double> interval_seconds;
  double timeout_seconds = 30;

  std::chrono::milliseconds interval_or(double seconds) const;

  // The target, which must be a process id.
  Process process() const;
  // Nothing if `name` is a file's.
  std::optional<Process> process_named(std::string_view name) const;
  // From a process, or from a file, which gives all that it has.
  nmt::Snapshot snapshot_of(std::string_view name, Parts parts) const;
};

bool is_number(std::string_view word) noexcept;

}  // namespace pageledger::tool

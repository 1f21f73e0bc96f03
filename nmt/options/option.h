// One option, parsed. Its texts point into the text that it came from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>

#include "pageledger/nmt/level.h"
#include "pageledger/nmt/limits.h"
#include "pageledger/nmt/report.h"
#include "pageledger/os/result.h"
#include "stacktrace/capture.h"

namespace pageledger::nmt::options {

struct SetLevel {
  Level level = Level::summary;
};
struct SetSampleInterval {
  std::uint64_t mean_bytes = no_limit;
};
struct SetLimit {
  std::optional<std::string_view> tag;  // nothing for the total
  std::uint64_t bytes = no_limit;
  OnLimit action = OnLimit::fail;
};
struct SetDepth {
  std::size_t frames = stacktrace::default_depth;
};
struct SetUnwinder {
  stacktrace::Unwinder unwinder = stacktrace::Unwinder::system;
};
struct AddReport {
  std::string_view file;
  Format format = Format::detail;
};
struct CancelReports {};
struct SetListening {
  bool on = true;
};

using Option = std::variant<SetLevel, SetSampleInterval, SetLimit, SetDepth, SetUnwinder, AddReport,
                            CancelReports, SetListening>;

// `text` is one item of an OptionList. An error gives the cause alone, without the option.
os::Result<Option> parse_option(std::string_view text) noexcept;

}  // namespace pageledger::nmt::options

// Reading /proc and /sys without allocation.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/range.h"
#include "pageledger/os/access.h"

namespace pageledger::os::posix {

// Visits lines, without their ends, until `visit` returns false. A line is cut at 4.5 KiB. On a
// failure it says false and sets errno. It is not a cancellation point.
bool for_each_line(const char* path, absl::FunctionRef<bool(std::string_view)> visit) noexcept;

// The decimal number that a file begins with.
std::optional<std::uint64_t> read_number(const char* path) noexcept;

struct MapsLine {
  base::Range range;
  Access access = Access::none;
  bool shared = false;
  bool has_file = false;
  std::string_view name;  // a path, a name in brackets, or empty
};
// Nothing for a line that does not begin a mapping, as most lines of smaps do not.
std::optional<MapsLine> parse_maps_line(std::string_view line) noexcept;

}  // namespace pageledger::os::posix

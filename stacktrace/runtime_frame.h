// Frames that the runtime's own walker has named. They are values, not addresses.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "stacktrace/depot.h"

namespace pageledger::stacktrace {

class InternTable;

struct RuntimeFrame {
  std::string_view function;
  std::string_view file;
  std::uint32_t line = 0;
};

// No code lies in the upper half of the address space.
inline constexpr Frame runtime_frame_bit = Frame{1} << 63;

// Copies the names, the first time. A frame whose names do not fit keeps only its line.
Frame intern_runtime_frame(const RuntimeFrame& frame) noexcept;

// Nothing for a return address. The names last as long as the process. Signal-safe.
std::optional<RuntimeFrame> runtime_frame_of(Frame frame) noexcept;

const InternTable& runtime_names() noexcept;

}  // namespace pageledger::stacktrace

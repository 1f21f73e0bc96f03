// Has libunwind read a module's unwind table.
#pragma once

#include <cstdint>
#include <optional>

#include "stacktrace/posix/frame_rule.h"

namespace pageledger::stacktrace {

// The rule for the frame at a return address. Nothing if the answer could be another later on: the
// address is in no module, or libunwind is not at hand.
std::optional<FrameRule> read_frame_rule(std::uintptr_t pc) noexcept;

}  // namespace pageledger::stacktrace

// What capturing needs from the system. stacktrace/posix and stacktrace/windows implement it.
#pragma once

#include <cstddef>
#include <span>

#include "stacktrace/capture.h"

namespace pageledger::stacktrace {

inline constexpr std::size_t max_native_frames = 256;

bool has_unwinder(Unwinder unwinder) noexcept;

// Fills `frames`, 1 to max_native_frames, with return addresses from `caller.pc` outwards. Returns
// how many: at least that one. It makes the same promises as `capture`.
std::size_t walk_native(Unwinder unwinder, Caller caller, std::span<Frame> frames) noexcept;

}  // namespace pageledger::stacktrace

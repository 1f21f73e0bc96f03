// Runs the runtime's own stack walker.
#pragma once

#include <atomic>
#include <cstddef>
#include <span>

#include "stacktrace/capture.h"

namespace pageledger::stacktrace {

// Set with the first walker, and never cleared. Programs without one pay only for reading it.
extern constinit std::atomic<bool> walkers_in_use;

// Like walk_native, but asks the calling thread's walker first.
std::size_t walk_with_runtime(Unwinder unwinder, Caller caller, std::span<Frame> frames) noexcept;

}  // namespace pageledger::stacktrace

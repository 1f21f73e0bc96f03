#include "stacktrace/capture.h"

#include <array>
#include <atomic>

#include "base/check.h"
#include "base/lock.h"
#include "stacktrace/native.h"
#include "stacktrace/walker.h"
#include "stacktrace/wrappers.h"

namespace pageledger::stacktrace {
namespace {

constinit std::atomic<std::size_t> chosen_depth = default_depth;
constinit std::atomic<Unwinder> chosen_unwinder = Unwinder::system;

}  // namespace

void set_depth(std::size_t frames) noexcept {
  base::debug_check(frames >= 1 && frames <= max_depth, "a stack depth is out of range");
  chosen_depth.store(frames, std::memory_order_relaxed);
}

bool set_unwinder(Unwinder unwinder) noexcept {
  if (!has_unwinder(unwinder)) return false;
  chosen_unwinder.store(unwinder, std::memory_order_relaxed);
  return true;
}

StackId capture(Caller caller) noexcept {
  if constexpr (base::debug_build) base::check_no_lock_held();
  std::array<Frame, max_depth> buffer;
  const std::span frames(buffer.data(), chosen_depth.load(std::memory_order_relaxed));
  const Unwinder unwinder = chosen_unwinder.load(std::memory_order_relaxed);
  const std::size_t count = walkers_in_use.load(std::memory_order_relaxed)
                                ? walk_with_runtime(unwinder, caller, frames)
                                : walk_past_wrapper(unwinder, caller, frames);
  return intern(frames.first(count));
}

}  // namespace pageledger::stacktrace

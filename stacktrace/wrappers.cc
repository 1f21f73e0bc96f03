#include "stacktrace/wrappers.h"

#include <algorithm>
#include <array>

#include "base/range.h"
#include "stacktrace/native.h"

namespace pageledger::stacktrace {
namespace {

PAGELEDGER_NOINLINE std::size_t walk_all_but_first(Unwinder unwinder, Caller caller,
                                                   std::span<Frame> frames) noexcept {
  std::array<Frame, max_depth + 1> found;
  const std::size_t count = walk_native(unwinder, caller, {found.data(), frames.size() + 1});
  const std::size_t skipped = count > 1 ? 1 : 0;  // the wrapper is better than no frame
  std::copy_n(found.data() + skipped, count - skipped, frames.data());
  return count - skipped;
}

}  // namespace

std::size_t walk_past_wrapper(Unwinder unwinder, Caller caller, std::span<Frame> frames) noexcept {
  return is_in_wrapper(base::address_of(caller.pc)) ? walk_all_but_first(unwinder, caller, frames)
                                                    : walk_native(unwinder, caller, frames);
}

}  // namespace pageledger::stacktrace

#include "stacktrace/wrappers.h"

#include <algorithm>
#include <array>

namespace pageledger::stacktrace {

std::size_t walk_all_but_first(Unwinder unwinder, Caller caller, std::span<Frame> frames) noexcept {
  std::array<Frame, max_depth + 1> found;
  const std::size_t count = walk_native(unwinder, caller, {found.data(), frames.size() + 1});
  const std::size_t skipped = count > 1 ? 1 : 0;  // the wrapper is better than no frame
  std::copy_n(found.data() + skipped, count - skipped, frames.data());
  return count - skipped;
}

}  // namespace pageledger::stacktrace

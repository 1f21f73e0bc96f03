#include "stacktrace/native.h"

#include <windows.h>

#include <algorithm>
#include <array>

#include "base/range.h"
#include "base/system.h"

namespace pageledger::stacktrace {

// In Windows code a frame pointer may point anywhere into its frame, so there is no chain to
// follow.
bool has_unwinder(Unwinder unwinder) noexcept { return unwinder == Unwinder::system; }

void load_unwinder() noexcept {}
void after_fork_in_child() noexcept {}

std::size_t walk_native(Unwinder /*unwinder*/, Caller caller, std::span<Frame> frames) noexcept {
  const base::KeepLastError keep;
  // Each frame is costly, so first allow for only as many of the library's own as are usual.
  constexpr std::size_t usual_own_frames = 6;
  constexpr std::size_t max_own_frames = 64;
  std::array<void*, max_native_frames + max_own_frames> found;
  for (const std::size_t own_frames : {usual_own_frames, max_own_frames}) {
    const std::size_t asked = frames.size() + own_frames;
    const std::size_t count =
        RtlCaptureStackBackTrace(0, static_cast<DWORD>(asked), found.data(), nullptr);
    void** const end = found.data() + count;
    void** const first = std::find(found.data(), end, caller.pc);
    const std::size_t taken = std::min(static_cast<std::size_t>(end - first), frames.size());
    if (taken == frames.size() || (taken != 0 && count < asked)) {
      std::transform(first, first + taken, frames.begin(), base::address_of);
      return taken;
    }
  }
  frames[0] = base::address_of(caller.pc);
  return 1;
}

}  // namespace pageledger::stacktrace

// Which addresses page calls have touched while someone was looking at the kernel.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/range.h"

namespace pageledger::nmt {

// Lets a reader compare a copy of the map with the kernel without holding the lock: make one, copy,
// read the kernel, and trust only the ranges that have not changed. Hold no lock.
class ChangeWatch {
 public:
  ChangeWatch() noexcept;
  ~ChangeWatch();
  ChangeWatch(const ChangeWatch&) = delete;
  ChangeWatch& operator=(const ChangeWatch&) = delete;

  // The first run in `range` that no call has touched since this was made, failed calls and calls
  // under way included. Empty if there is none.
  base::Range first_unchanged(base::Range range) const noexcept;

 private:
  std::uint64_t start_;
};

// The rest needs the page lock.

extern constinit std::size_t live_watches;
void note_watched_change(base::Range range) noexcept;

inline void note_change(base::Range range) noexcept {
  if (live_watches != 0) [[unlikely]]
    note_watched_change(range);
}

void forget_watches_after_fork() noexcept;

}  // namespace pageledger::nmt

// Counts heap blocks under their tags and in the total, within the limits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "nmt/heap/cell.h"
#include "nmt/heap/thread_state.h"
#include "nmt/limits.h"

namespace pageledger::nmt {

// A block as the figures see it, or the lack of one.
struct Holding {
  Tag tag;
  std::int64_t bytes = 0;
  std::int64_t blocks = 0;
};

// Replaces `before` with `after` in one step, or changes nothing. What does not raise a figure is
// never refused. Call it during a Visit.
[[nodiscard]] std::optional<Refusal> count_change(ThreadState* state, Holding before, Holding after,
                                                  BlockKind kind) noexcept;

}  // namespace pageledger::nmt

// Counts heap blocks under their tags and in the total, within the limits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "nmt/heap/cell.h"
#include "nmt/heap/thread_state.h"
#include "nmt/limits.h"

namespace pageledger::nmt {

// These two count a change that fits the thread's windows, or do nothing and say false. They touch
// nothing that is shared.
PAGELEDGER_ALWAYS_INLINE bool try_count_growth(ThreadState& state, Tag tag, std::size_t bytes,
                                               BlockKind kind, int blocks) noexcept {
  Cell& cell = state.cells.likely_cell(TagIndex::of(tag));
  if (cell.tag != TagIndex::of(tag)) [[unlikely]] {
    return false;
  }
  const std::int64_t of_tag = cell.bytes.get() + static_cast<std::int64_t>(bytes);
  const std::int64_t in_total = state.total.bytes.get() + static_cast<std::int64_t>(bytes);
  if (of_tag <= cell.high.get() && in_total <= state.total.high.get()) [[likely]] {
    cell.bytes.set(of_tag);
    state.total.bytes.set(in_total);
  } else {
    if (!cell.in_window(of_tag) || !state.total.in_window(in_total)) [[unlikely]] {
      return false;
    }
    cell.move_to(of_tag);
    state.total.move_to(in_total);
  }
  if (blocks != 0) cell.blocks_of(kind).add(blocks);
  return true;
}

PAGELEDGER_ALWAYS_INLINE bool try_count_shrinkage(ThreadState& state, Tag tag, std::size_t bytes,
                                                  BlockKind kind, int blocks) noexcept {
  Cell& cell = state.cells.likely_cell(TagIndex::of(tag));
  const std::int64_t of_tag = cell.bytes.get() - static_cast<std::int64_t>(bytes);
  const std::int64_t in_total = state.total.bytes.get() - static_cast<std::int64_t>(bytes);
  if (cell.tag != TagIndex::of(tag) || of_tag < cell.floor || in_total < state.total.floor)
      [[unlikely]] {
    return false;
  }
  cell.bytes.set(of_tag);
  state.total.bytes.set(in_total);
  if (blocks != 0) cell.blocks_of(kind).add(-blocks);
  return true;
}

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

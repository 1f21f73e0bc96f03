#include "os/pages/placeholders.h"

#include "os/pages/call.h"

namespace pageledger::os {
namespace {

// Makes `address` an edge, if it lies inside a placeholder.
Status cut_placeholder_at(std::uintptr_t address) noexcept {
  const Allocation whole = allocation_at(address);
  if (whole.kind != AllocationKind::placeholder || whole.range.begin == address) return {};
  if (!prepare_allocations(Need::to_grow)) return tracker_out_of_memory;
  if (Status split = pd_split_placeholder({whole.range.begin, address}); !split) return split;
  note_allocation({address, whole.range.end}, AllocationKind::placeholder);
  return {};
}

Status cut_placeholders_around(Range range) noexcept {
  if (Status cut = cut_placeholder_at(range.begin); !cut) return cut;
  return cut_placeholder_at(range.end);
}

Status make_cell(Range cell, Numa numa) noexcept {
  if (Status cut = cut_placeholders_around(cell); !cut) return cut;
  const auto node = numa.kind == Numa::Kind::node ? std::optional(numa.node) : std::nullopt;
  if (Status filled = pd_fill_placeholder(cell, node); !filled) return filled;
  note_allocation(cell, AllocationKind::cell);
  return {};
}

Status undo_cell(Range cell) noexcept {
  for (const nmt::Interval& interval : nmt::IntervalsIn(cell)) {
    if (interval.attributes.state() == nmt::State::committed) {
      return Error{Errc::address_taken, 0, "committed pages share an allocation granule with it"};
    }
  }
  if (Status restored = pd_restore_placeholder(cell); !restored) return restored;
  note_allocation(cell, AllocationKind::placeholder);
  return {};
}

}  // namespace

Status make_committable(Range range) noexcept {
  while (!range.empty()) {
    Allocation next = allocation_at(range.begin);
    if (next.kind == AllocationKind::placeholder) {
      const std::size_t granule = pd_geometry().granularity;
      next.range =
          next.range.overlap(Range::sized(base::align_down(range.begin, granule), granule));
      const Numa numa = nmt::interval_at(range.begin).attributes.numa();
      if (Status made = make_cell(next.range, numa); !made) return made;
    }
    range.begin = next.range.end;
  }
  return {};
}

Status make_placeholder(Range range) noexcept {
  if (!pd_geometry().whole_allocations) return {};
  for (std::uintptr_t at = range.begin; at < range.end; at = allocation_at(at).range.end) {
    const Allocation next = allocation_at(at);
    if (next.kind != AllocationKind::cell) continue;
    if (Status undone = undo_cell(next.range); !undone) return undone;
  }
  if (Status cut = cut_placeholders_around(range); !cut) return cut;
  if (allocation_at(range.begin).range == range) return {};
  if (Status joined = pd_join_placeholders(range); !joined) return joined;
  note_allocation(range, AllocationKind::placeholder);
  return {};
}

}  // namespace pageledger::os

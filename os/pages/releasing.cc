#include "nmt/anomaly.h"
#include "os/pages/address_space.h"
#include "os/pages/checks.h"
#include "os/pages/runs.h"

namespace pageledger::os {
namespace {

bool all_retained(Range range) noexcept {
  for (const Interval& interval : nmt::IntervalsIn(range)) {
    if (interval.attributes.state() != nmt::State::retained) return false;
  }
  return true;
}

Status free_in_kernel(Range range) noexcept {
  if (Status freed = pd_release(range); !freed) return freed;
  note_allocation(range, AllocationKind::none);
  nmt::rewrite(range, [](Attributes /*old*/) { return Attributes{}; });
  return {};
}

bool is_dead(const Allocation& allocation) noexcept {
  return allocation.kind != AllocationKind::none && all_retained(allocation.range);
}

// Pieces of a placeholder can share a granule. They go in address order, since nobody could reserve
// the later one alone, and freeing it first corrupts Wine 10's list of free ranges.
bool waits_for_neighbour(Range allocation) noexcept {
  return !base::is_aligned(allocation.begin, pd_geometry().granularity) &&
         allocation_at(allocation.begin - 1).kind != AllocationKind::none;
}

bool free_if_dead(const Allocation& allocation) noexcept {
  if (!is_dead(allocation) || waits_for_neighbour(allocation.range)) return false;
  if (free_in_kernel(allocation.range)) return true;
  nmt::count_anomaly(nmt::Anomaly::cleanup_failed);
  return false;
}

bool is_last_part(Range part, Range allocation) noexcept {
  return all_retained({allocation.begin, part.begin}) && all_retained({part.end, allocation.end});
}

Status release_part(Range part, const Allocation& allocation) noexcept {
  if (is_last_part(part, allocation.range) && !waits_for_neighbour(allocation.range)) {
    return free_in_kernel(allocation.range);
  }
  if (allocation.kind != AllocationKind::placeholder) {
    if (Status emptied = pd_uncommit(part, false); !emptied) return emptied;
  }
  const Attributes retained = Attributes{}
                                  .with(nmt::State::retained)
                                  .with_mappable(allocation.kind != AllocationKind::ordinary);
  nmt::rewrite(part, [&](Attributes /*old*/) { return retained; });
  return {};
}

bool cuts_large_allocation(Range range) noexcept {
  for (const std::uintptr_t end : {range.begin, range.end - 1}) {
    if (nmt::interval_at(end).attributes.large_page_class() != 0 &&
        !range.contains(allocation_at(end).range)) {
      return true;
    }
  }
  return false;
}

}  // namespace

Status release_pages(Range range) noexcept {
  if (!pd_geometry().whole_allocations) return free_in_kernel(range);
  if (cuts_large_allocation(range)) {
    return not_supported("this system releases explicit large pages only all together");
  }
  for (Range rest = range; !rest.empty();) {
    const Allocation allocation = allocation_at(rest.begin);
    const Range part = allocation.range.overlap(rest);
    if (const Status released = release_part(part, allocation); !released) {
      return partly_done(released.error(), part.begin != range.begin);
    }
    rest.begin = part.end;
  }
  // Cutting a placeholder can leave such a one, and nothing else would ever free it.
  free_dead_allocations(range);
  return {};
}

void free_dead_allocations(Range range) noexcept {
  // What has just been freed may have reached beyond the range, so start from the edges of the gap.
  range = {allocation_at(range.begin).range.begin, allocation_at(range.end - 1).range.end};
  while (range.begin != 0 && is_dead(allocation_at(range.begin - 1))) {
    range.begin = allocation_at(range.begin - 1).range.begin;
  }
  for (std::uintptr_t at = range.begin; at != base::all_addresses.end;) {
    const Allocation next = allocation_at(at);
    if (!free_if_dead(next) && at >= range.end) break;
    at = next.range.end;
  }
}

Error abandon_pages(Range range, Error error) noexcept {
  error.partial = !release_pages(range);
  if (error.partial) nmt::count_anomaly(nmt::Anomaly::cleanup_failed);
  return error;
}

}  // namespace pageledger::os

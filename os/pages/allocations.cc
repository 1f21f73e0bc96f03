#include "os/pages/allocations.h"

#include "nmt/anomaly.h"
#include "nmt/pages/interval_map.h"

namespace pageledger::os {
namespace {

struct AllocationMark {
  std::uintptr_t start = 0;  // keeps neighbours of one kind apart
  AllocationKind kind = AllocationKind::none;

  bool operator==(const AllocationMark&) const noexcept = default;
};

constinit nmt::PooledIntervalMap<AllocationMark> allocation_table;

}  // namespace

bool prepare_allocations(nmt::Need need) noexcept {
  return !pd_geometry().whole_allocations || allocation_table.prepare(nmt::bytes_for(need));
}

Allocation allocation_at(std::uintptr_t address) noexcept {
  if (allocation_table.size() == 0) return {base::all_addresses};
  const auto entry = allocation_table.at(address);
  return {entry.range, entry.value.kind};
}

void note_allocation(Range range, AllocationKind kind) noexcept {
  if (!pd_geometry().whole_allocations) return;
  if (!prepare_allocations(nmt::Need::to_shrink)) {
    nmt::count_anomaly(nmt::Anomaly::tracker_out_of_memory);
    return;
  }
  allocation_table.assign(range, {kind == AllocationKind::none ? 0 : range.begin, kind});
}

}  // namespace pageledger::os

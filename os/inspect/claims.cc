#include "os/inspect/claims.h"

#include <algorithm>
#include <utility>

#include "base/own_pages.h"
#include "os/heap/footprint.h"
#include "pageledger/os/capabilities.h"
#include "stacktrace/symbols.h"

namespace pageledger::os {
namespace {

std::vector<base::Range> tracker_ranges() {
  std::vector<base::Range> ranges;
  std::size_t count = 16;
  do {
    ranges.resize(count * 2);
    count = base::list_own_pages(ranges);
  } while (count > ranges.size());
  ranges.resize(count);
  return ranges;
}

std::vector<base::Range> image_ranges() {
  const std::size_t page = page_size();
  std::vector<base::Range> ranges;
  for (const stacktrace::Module& module : stacktrace::loaded_modules()) {
    ranges.push_back(
        {base::align_down(module.range.begin, page), base::align_up(module.range.end, page)});
  }
  return ranges;
}

Claim allocator_claim(base::Range range) noexcept {
  const bool owned = heap_allocator_owns(range.begin);
  std::uintptr_t granule = base::align_down(range.begin, heap_allocator_granule);
  while (range.end - granule > heap_allocator_granule) {
    granule += heap_allocator_granule;
    if (heap_allocator_owns(granule) != owned) range.end = granule;
  }
  return {owned ? Claimant::allocator : Claimant::nobody, range.end};
}

}  // namespace

Claims::Claims(std::vector<base::Range> tracked_pages)
    : listed_{std::move(tracked_pages), tracker_ranges(), image_ranges()} {
  const auto is_lower = [](base::Range one, base::Range other) { return one.begin < other.begin; };
  for (std::vector<base::Range>& ranges : listed_) {
    if (!std::is_sorted(ranges.begin(), ranges.end(), is_lower)) {
      std::sort(ranges.begin(), ranges.end(), is_lower);
    }
  }
}

Claim Claims::first_in(base::Range range) const noexcept {
  for (std::size_t claimant = 0; claimant < listed_.size(); ++claimant) {
    const std::vector<base::Range>& ranges = listed_[claimant];
    const auto next = std::partition_point(
        ranges.begin(), ranges.end(), [&](base::Range other) { return other.end <= range.begin; });
    if (next == ranges.end()) continue;
    if (next->begin <= range.begin) {
      return {static_cast<Claimant>(claimant), std::min(range.end, next->end)};
    }
    range.end = std::min(range.end, next->begin);
  }
  return allocator_claim(range);
}

}  // namespace pageledger::os

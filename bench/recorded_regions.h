// The region updates of workloads.h, through the record_ calls.
#pragma once

#include <nmt/nmt.h>

#include <cstddef>
#include <cstdint>

#include "workloads.h"

namespace bench {

// The reservation in which the updates fall.
class RecordedRegions {
 public:
  explicit RecordedRegions(std::size_t intervals) : intervals_(intervals) {
    nmt::record_reserve(at(workload::kRegionBase), workload::RegionBytes(intervals_),
                        nmt::tag("Regions"));
  }
  RecordedRegions(const RecordedRegions&) = delete;
  RecordedRegions& operator=(const RecordedRegions&) = delete;
  ~RecordedRegions() {
    nmt::record_release(at(workload::kRegionBase), workload::RegionBytes(intervals_));
  }

  double update(std::size_t operations) const {
    return workload::RegionUpdates(
        intervals_, operations,
        [](std::uintptr_t from, std::size_t size) { nmt::record_commit(at(from), size); },
        [](std::uintptr_t from, std::size_t size) { nmt::record_uncommit(at(from), size); });
  }

 private:
  static const void* at(std::uintptr_t address) { return reinterpret_cast<const void*>(address); }

  std::size_t intervals_;
};

}  // namespace bench

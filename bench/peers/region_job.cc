#include "peers/job.h"
#include "peers/jvm.h"
#include "peers/turns.h"
#include "recorded_regions.h"
#include "require.h"

namespace bench {
namespace {

void update_bare_tree(const peer::HotSpot& jvm, std::size_t intervals, std::size_t operations) {
  using peer::HotSpot;
  HotSpot::Tree tree;
  const auto set = [&](HotSpot::State state) {
    return [&, state](std::uintptr_t from, std::size_t size) {
      jvm.register_mapping(&tree, from, from + size, state, {-1, HotSpot::kTag}, false);
    };
  };
  set(HotSpot::State::kReserved)(workload::kRegionBase, workload::RegionBytes(intervals));
  workload::RegionUpdates(intervals, operations, set(HotSpot::State::kCommitted),
                          set(HotSpot::State::kReserved));
}

}  // namespace

void run_region_job(const Job& job) {
  if (job.contender == "pageledger") {
    RecordedRegions(job.size).update(job.operations);
    return;
  }
  // The bare tree is fastest while its own nodes go untracked.
  require(job.contender == "hotspot-off", "region updates are for pageledger and hotspot-off");
  update_bare_tree(start_hotspot(job.contender), job.size, job.operations);
}

}  // namespace bench

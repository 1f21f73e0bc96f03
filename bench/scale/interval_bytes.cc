#include "recorded_regions.h"
#include "scale/benchmarks.h"
#include "scale/tracker_figure.h"

namespace bench {

// Counts all that the tracker took meanwhile, with what its pools hold in reserve.
void interval_bytes(benchmark::State& state) {
  while (state.KeepRunning()) {
    const double before = tracker_figure("tables=");
    const RecordedRegions regions(size_of(state));
    regions.update(1);
    const double intervals = tracker_figure("intervals #");
    state.counters["intervals"] = intervals;
    state.counters["bytes_per_interval"] = (tracker_figure("tables=") - before) / intervals;
  }
}

}  // namespace bench

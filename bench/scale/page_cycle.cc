#include "page_calls.h"
#include "scale/benchmarks.h"
#include "workloads.h"

namespace bench {

// An iteration runs the workload on the library and on the system, and they take turns to go first.
void page_cycle(benchmark::State& state) {
  const auto time = [&](const PageCalls& calls) {
    return workload::PageCycle(size_of(state), 100, calls.reserve, calls.commit, calls.uncommit,
                               calls.release);
  };
  std::vector<double> ratios;
  while (state.KeepRunning()) {
    const bool library_first = ratios.size() % 2 == 0;
    const double first = time(library_first ? library_page_calls : system_page_calls);
    const double second = time(library_first ? system_page_calls : library_page_calls);
    ratios.push_back(library_first ? first / second : second / first);
  }
  state.counters["ratio"] = median(ratios);
}

}  // namespace bench

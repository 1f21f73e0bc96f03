#include <functional>
#include <string>
#include <utility>

#include "process.h"
#include "require.h"
#include "scale/benchmarks.h"
#include "scale/crowd.h"

namespace bench {
namespace {

// One snapshot for each size, with the figures of os::inspect so that no report has less to do.
const nmt::Snapshot& crowded_snapshot(std::size_t size) {
  static std::size_t taken_at = 0;
  static nmt::Snapshot snapshot;
  grow_crowd(size);
  if (std::exchange(taken_at, size) != size) snapshot = os::inspect();
  return snapshot;
}

// The memory is that of the first iteration: later ones would reuse it.
void measure_time_and_memory(benchmark::State& state, const std::function<void()>& work) {
  for (bool first = true; state.KeepRunning(); first = false) {
    if (!first) {
      work();
      continue;
    }
    state.PauseTiming();
    const std::optional<double> growth = peak_resident_growth([&] {
      state.ResumeTiming();
      work();
      state.PauseTiming();
    });
    if (growth) state.counters["peak_bytes"] = *growth;
    state.ResumeTiming();
  }
}

void measure_text(benchmark::State& state, const std::function<std::size_t()>& write) {
  measure_time_and_memory(state, [&] {
    const std::size_t size = write();
    require(size != 0, "a report is empty");
    state.counters["output_bytes"] = static_cast<double>(size);
  });
}

// The pieces are counted and dropped.
void measure_stream(benchmark::State& state,
                    const std::function<void(const nmt::ReportSink&)>& stream) {
  measure_text(state, [&] {
    std::size_t size = 0;
    stream([&](std::string_view piece) { size += piece.size(); });
    return size;
  });
}

}  // namespace

void take_snapshot(benchmark::State& state) {
  grow_crowd(size_of(state));
  measure_time_and_memory(state, [&] {
    require(nmt::snapshot().total().heap_blocks == size_of(state), "the snapshot lacks blocks");
  });
}

void write_report(benchmark::State& state, nmt::Format format) {
  const nmt::Snapshot& snapshot = crowded_snapshot(size_of(state));
  measure_text(state, [&] { return nmt::report(snapshot, format).size(); });
}

void stream_detail(benchmark::State& state) {
  const nmt::Snapshot& snapshot = crowded_snapshot(size_of(state));
  measure_stream(state, [&](const nmt::ReportSink& sink) {
    nmt::stream_report(snapshot, nmt::Format::detail, sink);
  });
}

// Against an empty baseline, so that every site has changed.
void write_diff(benchmark::State& state) {
  const nmt::Snapshot& snapshot = crowded_snapshot(size_of(state));
  measure_text(state,
               [&] { return nmt::report_diff({}, snapshot, nmt::DiffFormat::detail).size(); });
}

void stream_diff(benchmark::State& state) {
  const nmt::Snapshot& snapshot = crowded_snapshot(size_of(state));
  measure_stream(state, [&](const nmt::ReportSink& sink) {
    nmt::stream_report_diff({}, snapshot, nmt::DiffFormat::detail, sink);
  });
}

void read_json(benchmark::State& state) {
  const nmt::Snapshot& snapshot = crowded_snapshot(size_of(state));
  const std::string json = nmt::report(snapshot, nmt::Format::json);
  measure_time_and_memory(state, [&] {
    require(value_of(nmt::parse_snapshot(json)).total() == snapshot.total(), "the totals differ");
  });
}

}  // namespace bench

#include "nmt/pages/changes.h"

#include "nmt/pages/interval_map.h"
#include "nmt/pages/region_map.h"

namespace pageledger::nmt {
namespace {

// Each watch begins a new epoch. While any lives, the map has the last epoch in which each address
// changed; calls within one epoch merge, so it stays as small as the region map.
constinit PooledIntervalMap<std::uint64_t> last_changes;
constinit std::uint64_t change_epoch = 0;
constinit std::uint64_t incomplete_epoch = 0;  // the last in which a change could not be noted

std::uint64_t begin_watch() noexcept {
  const Transaction transaction;
  ++live_watches;
  return ++change_epoch;
}

}  // namespace

constinit std::size_t live_watches = 0;

ChangeWatch::ChangeWatch() noexcept : start_(begin_watch()) {}

ChangeWatch::~ChangeWatch() {
  const Transaction transaction;
  if (live_watches != 0 && --live_watches == 0) last_changes.clear();
}

base::Range ChangeWatch::first_unchanged(base::Range range) const noexcept {
  const Transaction transaction;
  base::Range run;
  while (!range.empty() && incomplete_epoch < start_) {
    const auto entry = last_changes.at(range.begin);
    const base::Range part = entry.range.overlap(range);
    if (entry.value < start_) {
      run = {run.empty() ? part.begin : run.begin, part.end};
    } else if (!run.empty()) {
      break;
    }
    range.begin = part.end;
  }
  return run;
}

void note_watched_change(base::Range range) noexcept {
  if (last_changes.prepare()) {
    last_changes.assign(range, change_epoch);
  } else {
    incomplete_epoch = change_epoch;
  }
}

void forget_watches_after_fork() noexcept {
  live_watches = 0;
  last_changes.clear();
}

}  // namespace pageledger::nmt

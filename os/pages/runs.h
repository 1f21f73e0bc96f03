// Cutting a range into the parts that one system call can serve. With the page lock held.
#pragma once

#include "nmt/pages/region_map.h"
#include "os/pages/allocations.h"

namespace pageledger::os {

using nmt::Attributes;
using nmt::Interval;

// Calls `step` on each longest stretch over which `key` of the attributes stays the same, until one
// fails. The stretch has the attributes of its first interval. `step` may update the map.
template <class Key, class Step>
Status for_each_stretch(Range range, Key key, Step step) noexcept {
  while (!range.empty()) {
    Interval stretch = nmt::interval_at(range.begin);
    while (stretch.range.end < range.end) {
      const Interval next = nmt::interval_at(stretch.range.end);
      if (key(next.attributes) != key(stretch.attributes)) break;
      stretch.range.end = next.range.end;
    }
    stretch.range = stretch.range.overlap(range);
    if (Status done = step(stretch); !done) return done;
    range.begin = stretch.range.end;
  }
  return {};
}

// The same, also cut at the edges of the kernel's allocations.
template <class Key, class Step>
Status for_each_run(Range range, Key key, Step step) noexcept {
  while (!range.empty()) {
    const Range part = allocation_at(range.begin).range.overlap(range);
    if (Status done = for_each_stretch(part, key, step); !done) return done;
    range.begin = part.end;
  }
  return {};
}

}  // namespace pageledger::os

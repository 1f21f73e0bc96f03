// The call sites of two snapshots, side by side.
#pragma once

#include <cstdint>
#include <vector>

#include "nmt/report/scale.h"
#include "nmt/report/sites.h"
#include "nmt/report/stacks.h"

namespace pageledger::nmt {

// A snapshot with its symbols.
struct Symbolized {
  explicit Symbolized(const SnapshotData& snapshot)
      : data(snapshot), stacks(snapshot.stack_table) {}

  const SnapshotData& data;
  Stacks stacks;
};

struct SiteChange {
  // The snapshot that the tag and stack of `now` refer to: the later one, unless the site has gone.
  const Symbolized* source = nullptr;
  CallSite now;
  CallSite before;

  Figure operator[](std::uint64_t CallSite::*field) const noexcept {
    return {now.*field, before.*field};
  }
};

// The sites whose bytes or reserved bytes differ, largest change first.
std::vector<SiteChange> site_changes(const Symbolized& before, const Symbolized& after);

}  // namespace pageledger::nmt

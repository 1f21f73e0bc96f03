// Which call sites account for growth, as `nmt top` and the HTML page rank them.
#pragma once

#include <cstdint>
#include <vector>

#include "nmt/report/site_changes.h"

namespace pageledger::nmt {

struct GrownSite {
  CallSite now;  // in the later snapshot
  std::uint64_t growth = 0;
};

// Most growth first. One sample stands for a whole interval, so an estimate is cut down to its
// tag's exact growth, and a tag that has grown without a sample gets a site with no stack.
std::vector<GrownSite> grown_sites(const Symbolized& before, const Symbolized& after);

}  // namespace pageledger::nmt

#include "pageledger/os/inspect.h"

#include <utility>
#include <vector>

#include "base/lock.h"
#include "base/system.h"
#include "nmt/pages/copy.h"
#include "nmt/startup.h"
#include "os/inspect/accounts.h"
#include "os/inspect/claims.h"
#include "os/inspect/probe.h"

namespace pageledger::os {

nmt::Snapshot inspect() {
  const base::KeepLastError keep;
  nmt::ensure_started();
  nmt::PageCopy pages = nmt::copy_pages();
  std::vector<base::Range> tracked;
  for (const nmt::Interval& interval : pages.intervals) {
    if (interval.attributes.state() == nmt::State::retained) tracked.push_back(interval.range);
  }
  nmt::SnapshotData data = nmt::snapshot_data(std::move(pages));
  for (const nmt::RegionRow& region : data.regions) tracked.push_back(region.range);
  const Claims claims(std::move(tracked));

  base::check_no_lock_held();
  std::optional<Measurement> measurement =
      pd_measure_process([&claims](base::Range rest) { return claims.first_in(rest).end; });
  if (measurement) {
    book_measurement(*std::move(measurement), claims, data);
    data.process->limit = pd_memory_limit();
  }
  return nmt::SnapshotAccess::wrap(std::move(data));
}

}  // namespace pageledger::os

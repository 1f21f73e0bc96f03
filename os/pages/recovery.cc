#include "os/pages/recovery.h"

#include <functional>

#include "nmt/pages/changes.h"
#include "os/pages/advice.h"
#include "os/pages/checks.h"
#include "os/pages/runs.h"

namespace pageledger::os {
namespace {

bool restore(const Interval& interval) noexcept {
  const auto& [range, attributes] = interval;
  if (has_pages(attributes)) {
    return pd_protect(range, attributes.kernel_access(), attributes.copy_on_write()).has_value();
  }
  if (allocation_at(range.begin).kind == AllocationKind::placeholder) return true;
  // Uncommitting also gives the charge back, but would drop a marker, and needs a spare mapping.
  if (attributes.guard() != nmt::GuardKind::marker && pd_uncommit(range, attributes.uncharged())) {
    renew_advice(range);
    return true;
  }
  return !pd_geometry().whole_allocations && pd_protect(range, Access::none, false);
}

Attributes as_kernel_has_it(Attributes old, const KernelMapping& mapping) noexcept {
  if (!old.made_by_os()) return old;
  Attributes fresh = old;
  if (old.state() == nmt::State::reserved && mapping.committed.value_or(false)) {
    fresh = fresh.with(nmt::State::committed);
  }
  if (mapping.access == old.kernel_access()) return fresh;
  if (old.guard() == nmt::GuardKind::protection) fresh = fresh.with(nmt::GuardKind::none);
  return fresh.with(mapping.access);
}

// Says whether the tracker may have been wrong.
bool follow_kernel(Range range) noexcept {
  bool changed = false;
  const Status walked = pd_walk_mappings(range, [&](const KernelMapping& mapping) {
    nmt::rewrite(mapping.range, [&](Attributes old) {
      const Attributes fresh = as_kernel_has_it(old, mapping);
      changed |= fresh != old;
      return fresh;
    });
    return true;
  });
  return changed || !walked;
}

}  // namespace

Error roll_back(Range range, Error error) noexcept {
  nmt::note_change(range);
  bool restored = true;
  static_cast<void>(for_each_run(range, std::identity{}, [&](const Interval& run) {
    restored &= restore(run);
    return Status();
  }));
  return partly_done(error, !restored && follow_kernel(range));
}

}  // namespace pageledger::os

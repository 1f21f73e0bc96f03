// The public calls that change what reserved pages are.
#include "nmt/anomaly.h"
#include "os/pages/address_space.h"
#include "os/pages/call.h"
#include "os/pages/runs.h"
#include "os/pages/shortcuts.h"
#include "os/pages/steps.h"
#include "pageledger/os/reservation.h"

namespace pageledger::os {
namespace {

Status admit_commit(Range range, Gate& gate) noexcept {
  std::optional<nmt::Tag> last_admitted;
  for (const auto& [part, attributes] : nmt::IntervalsIn(range)) {
    if (attributes.state() != nmt::State::reserved) continue;
    if (last_admitted != attributes.tag()) {
      if (Status admitted = gate.admit(attributes.tag()); !admitted) return admitted;
      last_admitted = attributes.tag();
    }
    nmt::plan_committed(attributes.tag(), static_cast<std::int64_t>(part.size()));
  }
  return gate.charge();
}

PAGELEDGER_NOINLINE Status commit_any(void* address, std::size_t size, Access access,
                                      StackId stack) noexcept {
  return Gate::pass([&](Gate& gate) {
    return range_call(address, size, Views::refused, Need::to_grow, [&](Range range, Survey found) {
      if (found.all_committed) {
        return protect_pages(range, [&](Attributes old) { return old.committed(access, stack); });
      }
      const Status admitted = admit_commit(range, gate);
      return admitted ? commit_pages(range, access, stack) : admitted;
    });
  });
}

PAGELEDGER_NOINLINE Status uncommit_any(void* address, std::size_t size) noexcept {
  return range_call(address, size, Views::refused, Need::to_shrink, [](Range range, Survey found) {
    return found.has_large_pages ? large_pages_stay : uncommit_pages(range);
  });
}

PAGELEDGER_NOINLINE Status release_any(void* address, std::size_t size) noexcept {
  return range_call(address, size, Views::refused, Need::to_shrink,
                    [](Range range, Survey /*found*/) { return release_pages(range); });
}

}  // namespace

Status commit(void* address, std::size_t size, Access access) noexcept {
  if (Status checked = check_access(access); !checked) return checked;
  const StackId stack = nmt::page_call_stack(PAGELEDGER_CALLER());
  const std::optional<Status> done = shortcut_commit(Range::sized(address, size), access, stack);
  return done ? *done : commit_any(address, size, access, stack);
}

Status uncommit(void* address, std::size_t size) noexcept {
  const std::optional<Status> done = shortcut_uncommit(Range::sized(address, size));
  return done ? *done : uncommit_any(address, size);
}

Status protect(void* address, std::size_t size, Access access) noexcept {
  if (Status checked = check_access(access); !checked) return checked;
  return range_call(address, size, Views::accepted, Need::to_grow, [&](Range range, Survey found) {
    if (!found.all_committed) return Status(some_not_committed);
    return protect_pages(range, [&](Attributes old) { return old.with(access); });
  });
}

Status release(void* address, std::size_t size) noexcept {
  const std::optional<Status> done = shortcut_release(Range::sized(address, size));
  return done ? *done : release_any(address, size);
}

Status Reservation::release() noexcept {
  if (pages_.empty()) return {};
  return range_call(
      data(), size(), Views::refused, Need::to_shrink, [&](Range range, Survey /*found*/) {
        const Status released = release_pages(range);
        // Pages go in address order, so those that are left are the last.
        while (!range.empty() && !nmt::interval_at(range.begin).attributes.counted()) {
          range.begin = nmt::interval_at(range.begin).range.overlap(range).end;
        }
        pages_ = {range.empty() ? nullptr : range.pointer(), range.size()};
        return released;
      });
}

Reservation::~Reservation() {
  if (!release()) nmt::count_anomaly(nmt::Anomaly::cleanup_failed);
}

}  // namespace pageledger::os

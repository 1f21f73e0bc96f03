#include "os/views/steps.h"

#include "nmt/anomaly.h"
#include "os/pages/address_space.h"
#include "os/pages/checks.h"
#include "os/pages/placeholders.h"
#include "os/pages/runs.h"
#include "os/pages/steps.h"

namespace pageledger::os {
namespace {

// A view outside a reservation starts at a granule of its source. The pages before the first that
// was asked for are mapped too, but nobody touches them and they are not counted.
std::size_t slack_before(const ViewContents& contents) noexcept {
  return contents.span().begin % pd_geometry().granularity;
}

MapRequest request_for(const NewView& view, std::size_t slack) noexcept {
  const ViewContents& contents = view.contents;
  return {.source = contents.source,
          .offset = contents.span().begin - slack,
          .size = contents.span().size() + slack,
          .access = view.access,
          .shared = contents.shared,
          .sparse = is_sparse(contents)};
}

Attributes as_view(Attributes attributes, const NewView& view) noexcept {
  return attributes.committed(view.access, view.stack)
      .with(nmt::State::mapped)
      .with(view.tag)
      .with_copy_on_write(!view.contents.shared);
}

Result<Range> map_alone(const NewView& view, const Placement& placement) noexcept {
  const std::size_t granularity = pd_geometry().granularity;
  const std::size_t slack = slack_before(view.contents);
  const Fit fit{view.contents.pages_size(), granularity, (granularity - slack) % granularity};
  const auto start = place(placement, fit, [&](std::uintptr_t at) -> Result<std::uintptr_t> {
    if (at != 0 && (at <= slack || fit.first_from(at) != at)) {
      return bad_argument("the address and the offset differ within an allocation granule");
    }
    MapRequest request = request_for(view, slack);
    request.address = at == 0 ? 0 : at - slack;
    return pd_map(request);
  });
  if (!start) return start.error();
  const Range pages = Range::sized(*start + slack, fit.size);
  note_allocation(pages, AllocationKind::view);
  adopt(pages, as_view(Attributes{}, view)
                   .with(nmt::Owner::view)
                   .with(nmt::new_reservation_id())
                   .with_reserve_stack(view.stack));
  return pages;
}

Status check_room(Range pages) noexcept {
  for (const Interval& interval : nmt::IntervalsIn(pages)) {
    const Attributes attributes = interval.attributes;
    if (!attributes.made_by_os() || !attributes.mappable()) {
      return Error{Errc::address_taken, 0, "part of the range is not in a mappable reservation"};
    }
    if (attributes.state() != nmt::State::reserved || attributes.guard() != nmt::GuardKind::none) {
      return Error{Errc::address_taken, 0, "part of the range is committed, a guard or a view"};
    }
  }
  return {};
}

Status map_in_place(const NewView& view, Range pages) noexcept {
  MapRequest request = request_for(view, 0);
  request.address = pages.begin;
  request.in_place = true;
  if (const Result<std::uintptr_t> start = pd_map(request); !start) {
    if (start.error().partial) note_uncommitted(pages);
    return start.error();
  }
  note_allocation(pages, AllocationKind::view);
  nmt::rewrite(pages, [&](Attributes old) {
    return as_view(old.state() == nmt::State::mapped ? old : old.with_home_tag(old.tag()), view);
  });
  return {};
}

Status map_in_reservation(const NewView& view, Range pages) noexcept {
  if (Status room = check_room(pages); !room) return room;
  if (Status ready = make_placeholder(pages); !ready) return ready;
  const Status mapped = map_in_place(view, pages);
  if (mapped) return mapped;
  Error error = mapped.error();
  error.partial = false;  // they were reserved pages before, too
  return error;
}

// In one system call even over several reservations, since a View cannot hold half its pages.
Status give_back_to_reservation(Range pages) noexcept {
  const Status unmapped =
      pd_geometry().whole_allocations ? pd_unmap_to_placeholder(pages) : pd_uncommit(pages, false);
  if (!unmapped) return unmapped;
  note_allocation(pages, AllocationKind::placeholder);
  note_uncommitted(pages);
  return {};
}

// The kernel may drop the old view before it finds that it cannot make the new one.
Status try_elsewhere(const NewView& view) noexcept {
  const std::size_t slack = slack_before(view.contents);
  const Result<std::uintptr_t> start = pd_map(request_for(view, slack));
  if (!start) return start.error();
  const Status unmapped = pd_unmap(Range::sized(*start, slack + view.contents.pages_size()));
  if (!unmapped) nmt::count_anomaly(nmt::Anomaly::cleanup_failed);
  return unmapped;
}

Status check_sparse_access(const NewView& view) noexcept {
  if (view.access != Access::none || !is_sparse(view.contents)) return {};
  return Error{Errc::not_committed, 0, "this system cannot protect uncommitted shared memory"};
}

}  // namespace

bool is_sparse(const ViewContents& contents) noexcept {
  return pd_geometry().whole_allocations && contents.memory != nullptr &&
         !contents.memory->all_committed(contents.span());
}

Result<ViewState> place_view(const NewView& view, const Placement& placement) noexcept {
  if (Status checked = check_sparse_access(view); !checked) return checked.error();
  if (placement.kind == Placement::Kind::exactly) {
    const Range pages = Range::sized(placement.low, view.contents.pages_size());
    if (nmt::interval_at(pages.begin).attributes.made_by_os()) {
      if (Status mapped = map_in_reservation(view, pages); !mapped) return mapped.error();
      return ViewState{view.contents, pages, true};
    }
  }
  const Result<Range> pages = map_alone(view, placement);
  if (!pages) return pages.error();
  return ViewState{view.contents, *pages, false};
}

Status replace_view(const NewView& view, Range pages) noexcept {
  if (Status checked = check_sparse_access(view); !checked) return checked;
  if (Status possible = try_elsewhere(view); !possible) return possible;
  const bool in_two_steps = pd_geometry().whole_allocations;
  if (in_two_steps) {
    if (Status removed = give_back_to_reservation(pages); !removed) return removed;
  }
  const Status mapped = map_in_place(view, pages);
  return mapped ? mapped : partly_done(mapped.error(), in_two_steps);
}

Status remove_view(const ViewState& state) noexcept {
  if (state.in_reservation) return give_back_to_reservation(state.pages);
  const Status unmapped =
      pd_unmap({state.pages.begin - slack_before(state.contents), state.pages.end});
  if (!unmapped) return unmapped;
  note_allocation(state.pages, AllocationKind::none);
  nmt::rewrite(state.pages, [](Attributes /*old*/) { return Attributes{}; });
  return {};
}

void drop_contents(const ViewContents& contents) noexcept {
  pd_drop_source(contents.source);
  if (contents.memory != nullptr) contents.memory->drop_reference();
}

}  // namespace pageledger::os

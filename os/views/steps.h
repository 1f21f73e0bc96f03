// Mapping and unmapping in the kernel and the tracker together. With the page lock held.
#pragma once

#include "os/views/state.h"
#include "stacktrace/depot.h"

namespace pageledger::os {

struct NewView {
  ViewContents contents;
  Access access = Access::none;
  nmt::Tag tag;
  stacktrace::StackId stack = stacktrace::StackId::none;
};

Result<ViewState> place_view(const NewView& view, const Placement& placement) noexcept;
// `pages` hold a view in a reservation. With Error::partial they are the reservation's again.
Status replace_view(const NewView& view, Range pages) noexcept;
Status remove_view(const ViewState& state) noexcept;

// Lets go of what a view showed, once it is unmapped.
void drop_contents(const ViewContents& contents) noexcept;

// Whether touching some of it would fault, on a system where uncommitted shared memory does.
bool is_sparse(const ViewContents& contents) noexcept;

}  // namespace pageledger::os

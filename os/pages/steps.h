// Changing the kernel and the tracker together. The range has been surveyed, limits have been
// charged, and the page lock is held. Each step fails whole, or says that it did not.
#pragma once

#include <absl/functional/function_ref.h>

#include "nmt/pages/attributes.h"
#include "os/pd.h"

namespace pageledger::os {

Status commit_pages(Range range, Access access, stacktrace::StackId stack) noexcept;
// Also takes the place of a view, unless that is a whole allocation.
Status uncommit_pages(Range range) noexcept;
// For a `change` to access or guards that leaves the state alone.
Status protect_pages(Range range,
                     absl::FunctionRef<nmt::Attributes(nmt::Attributes)> change) noexcept;
// Committed pages only.
Status discard_pages(Range range, Discard mode) noexcept;

// The record alone, for pages that the kernel has just made plain reserved ones.
void note_uncommitted(Range range) noexcept;

}  // namespace pageledger::os

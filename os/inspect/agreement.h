// The audit's rules: what the kernel must have for each thing that the tracker can have.
#pragma once

#include <string>

#include "nmt/pages/attributes.h"
#include "os/inspect/kernel_view.h"

namespace pageledger::os {

// Whether this library made the pages, or put a guard on them. Such ranges are whole pages.
bool is_ours(nmt::Attributes tracked) noexcept;
// Whether anything can be said of such pages.
bool is_audited(nmt::Attributes tracked) noexcept;

// These take audited pages only.
bool agrees(nmt::Attributes tracked, const KernelRun& kernel) noexcept;
std::string disagreement_text(nmt::Attributes tracked, const KernelRun& kernel);

}  // namespace pageledger::os

// Dividing what smaps says of a whole mapping among its parts.
#pragma once

#include <cstddef>
#include <span>

#include "os/inspect/posix/pagemap.h"
#include "os/inspect/probe.h"

namespace pageledger::os {

// Exact where the pagemap file is open to the process, unless the mapping has both zero pages and
// pages that it shares with a forked process. Otherwise the parts still add up to `whole`.
void share_out(const Part& whole, std::span<Part> parts, const Pagemap& pagemap,
               std::size_t page_size);

}  // namespace pageledger::os

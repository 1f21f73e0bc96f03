// The summary for a process that is about to end: no allocation, no lock, about 4 KiB of stack.
#pragma once

#include <cstdint>

#include "pageledger/nmt/tag.h"
#include "pageledger/nmt/usage.h"

namespace pageledger::nmt {

// Writes the total and each tag, in KB. It is as signal-safe as `usage_of`, which it calls once for
// each tag. `tracker_bytes` is the tracker's own memory and the headers. Says whether all was
// written.
bool write_brief_summary(int descriptor, const Usage& total, Usage (*usage_of)(Tag),
                         std::uint64_t tracker_bytes) noexcept;

}  // namespace pageledger::nmt

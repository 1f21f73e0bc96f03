// The page figures of each tag.
#pragma once

#include <cstdint>

#include "pageledger/nmt/usage.h"

namespace pageledger::nmt {

// These take no lock and are signal-safe. They fill the four page figures only.
Usage page_usage(Tag tag) noexcept;
Usage total_page_usage() noexcept;
std::uint64_t registered_threads(Tag tag) noexcept;

}  // namespace pageledger::nmt

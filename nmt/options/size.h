// Sizes in bytes, as people type them.
#pragma once

#include <cstdint>
#include <string_view>

#include "pageledger/os/result.h"

namespace pageledger::nmt::options {

// Reads "4096", "64k", "64 MB", "1.5GiB" and the like. Units are powers of 1024, and a fraction is
// rounded down to whole bytes.
os::Result<std::uint64_t> parse_size(std::string_view text) noexcept;

}  // namespace pageledger::nmt::options

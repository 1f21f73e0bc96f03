// Services that concern all threads of the process at once. Neither calls the host's malloc.
#pragma once

#include <cstdint>

namespace pageledger::base {

// The resident set or working set; 0 if the system does not tell.
std::uint64_t resident_bytes() noexcept;

// As if each other thread had run a full memory fence, so that their side of a handshake needs
// none.
void fence_all_threads() noexcept;

}  // namespace pageledger::base

// Lazy start-up: the library needs no set-up call.
#pragma once

namespace pageledger::nmt {

// Installs the fork handler and applies the PAGELEDGER variable, the first time. Call it with no
// lock held, before taking one. It is safe to re-enter, and does not call the host's malloc.
void ensure_started() noexcept;

}  // namespace pageledger::nmt

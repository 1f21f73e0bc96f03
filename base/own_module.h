// The program, shared library or plugin that holds this code.
#pragma once

namespace pageledger::base {

// Keeps it loaded until the process ends: thread-exit hooks and the listener would outlive a
// dlclose or FreeLibrary. It may call the host's malloc.
void pin_own_module() noexcept;

}  // namespace pageledger::base

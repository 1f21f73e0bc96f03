// The level switch. None of this takes a lock or starts the library.
#pragma once

#include "pageledger/nmt/level.h"

namespace pageledger::nmt {

// nmt::level(), for callers that have started the library.
Level current_level() noexcept;

// After the first heap call, `off` can be neither entered nor left.
bool can_set_level(Level level) noexcept;
[[nodiscard]] bool set_level(Level level) noexcept;  // false, with no change, if it cannot

// The level for a heap call, which from now on stays on its side of `off`.
Level level_for_heap_call() noexcept;

}  // namespace pageledger::nmt

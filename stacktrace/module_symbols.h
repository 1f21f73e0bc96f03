// What symbolizing needs from the system. stacktrace/posix and stacktrace/windows implement it.
#pragma once

#include <cstdint>
#include <span>

#include "stacktrace/symbols.h"

namespace pageledger::stacktrace {

struct Lookup {
  std::uintptr_t address = 0;  // inside a call instruction, as loaded
  Symbol* symbol = nullptr;
};

// Fills in the `lines` and `offset` of each symbol, where the module's files tell them. The lookups
// are in address order. Names may be mangled, and the offset is that of `address`.
void look_up_in_module(const Module& module, std::span<const Lookup> lookups);

}  // namespace pageledger::stacktrace

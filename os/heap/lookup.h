// Finds the heap block at an address, for a debugger or a crash handler.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/range.h"
#include "pageledger/nmt/tag.h"
#include "stacktrace/depot.h"

namespace pageledger::os {

struct HeapBlock {
  base::Range range;  // the caller's bytes
  nmt::Tag tag;
  stacktrace::StackId stack = stacktrace::StackId::none;
  bool freed = false;
};

// How far before an address a block may start and still be found.
inline constexpr std::size_t heap_lookup_reach = 4096;

// The os::malloc block that holds `address`, or the os::allocate block that starts there and has a
// stack. It allocates nothing, waits for no lock, never faults, and is signal-safe.
std::optional<HeapBlock> find_heap_block(std::uintptr_t address) noexcept;

}  // namespace pageledger::os

// How much each tag holds.
#pragma once

#include <cstdint>

#include "pageledger/export.h"
#include "pageledger/nmt/tag.h"

namespace pageledger::nmt {

struct Usage {
  // Address space, with committed pages, views and registered thread stacks.
  std::uint64_t reserved = 0;
  // Private committed pages, and each shared-memory object once however often it is mapped.
  std::uint64_t committed = 0;
  std::uint64_t peak_committed = 0;
  // The pages of views. They are reserved, not committed.
  std::uint64_t mapped = 0;
  // What callers asked for, without headers.
  std::uint64_t heap_bytes = 0;
  std::uint64_t heap_blocks = 0;
  std::uint64_t peak_heap_bytes = 0;
  // The chunks of arenas, which do not count as heap bytes.
  std::uint64_t arena_bytes = 0;
  std::uint64_t arenas = 0;
  std::uint64_t peak_arena_bytes = 0;

  bool operator==(const Usage&) const noexcept = default;
};

// Neither allocates, and neither waits for another thread's system call.
PAGELEDGER_API Usage usage(Tag tag) noexcept;
PAGELEDGER_API Usage total() noexcept;

}  // namespace pageledger::nmt

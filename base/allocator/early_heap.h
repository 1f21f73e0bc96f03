// Serves the blocks that are asked for before mimalloc has been loaded: by constructors that run
// before the library's, and by the loader itself when the host's malloc is built on this library.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/range.h"

namespace pageledger::base::allocator {

inline constexpr std::size_t early_heap_size = std::size_t{256} << 20;

// Until there is an early heap, an address that is above every block.
extern constinit std::atomic<std::uintptr_t> early_heap_start;

inline bool is_early(const void* block) noexcept {
  return address_of(block) - early_heap_start.load(std::memory_order_relaxed) < early_heap_size;
}

void* allocate_early(std::size_t size, std::size_t alignment, bool zeroed) noexcept;
void release_early(void* block) noexcept;
std::size_t early_size(const void* block) noexcept;

}  // namespace pageledger::base::allocator

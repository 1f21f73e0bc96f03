// Which memory belongs to the allocator under the tagged heap.
#pragma once

#include <cstdint>

namespace pageledger::os {

// The allocator's mappings are made of pieces of this size, aligned to it.
inline constexpr std::uintptr_t heap_allocator_granule = std::uintptr_t{4} << 20;

// Whether the granule at `address` is the allocator's: live blocks, or free memory that it keeps.
// It takes no lock and never faults. Always false where a sanitizer's malloc serves the heap.
bool heap_allocator_owns(std::uintptr_t address) noexcept;

}  // namespace pageledger::os

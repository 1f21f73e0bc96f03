// Which addresses are mimalloc's, as learnt from the blocks that it returns. Its own
// mi_is_in_heap_region misses the free segments that it keeps, and can fault in version 2.0.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/range.h"

namespace pageledger::base::allocator {

// mimalloc's mappings are aligned to at least this much.
inline constexpr std::size_t granule_size = std::size_t{4} << 20;

void note_block(Range block) noexcept;

// Only a huge block has a mapping of its own, which goes when it is freed.
inline constexpr std::size_t smallest_huge_block = std::size_t{16} << 20;
void forget_block(Range block) noexcept;

bool owns(std::uintptr_t address) noexcept;  // takes no lock, and is signal-safe

// Where `owns` first changes in the range, or its end. Quick across terabytes without a block.
std::uintptr_t end_of_first_owner(Range range) noexcept;

}  // namespace pageledger::base::allocator

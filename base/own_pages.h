// The pages that hold the tracker's own tables.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/range.h"

namespace pageledger::base {

inline constexpr std::size_t own_chunk_size = std::size_t{64} << 10;

// A zeroed chunk that is never given back, or null. Chunks are cut in order from large
// reservations, so that growing seldom takes a hole that the host has just made, and works even
// when the process has run out of mappings.
std::byte* take_own_chunk() noexcept;

// A zeroed block in a mapping of its own, aligned to 64 bytes, or null.
void* map_own_block(std::size_t size) noexcept;
void unmap_own_block(void* block) noexcept;

struct OwnPagesUsage {
  std::uint64_t reserved = 0;
  std::uint64_t committed = 0;
};
OwnPagesUsage own_pages_usage() noexcept;  // takes no lock

// Fills `ranges` with the mappings, in no order, and returns how many there are in all.
std::size_t list_own_pages(std::span<Range> ranges) noexcept;

}  // namespace pageledger::base

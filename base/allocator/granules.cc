#include "base/allocator/granules.h"

#include <array>
#include <atomic>
#include <new>

#include "base/pool.h"

namespace pageledger::base::allocator {
namespace {

constexpr std::size_t granules_per_leaf = std::size_t{1} << 15;
constexpr std::uint64_t covered_addresses = std::uint64_t{1} << 48;

using GranuleWord = std::atomic<std::uint64_t>;
using GranuleLeaf = std::array<GranuleWord, granules_per_leaf / 64>;

constinit std::array<std::atomic<GranuleLeaf*>,
                     covered_addresses / granule_size / granules_per_leaf>
    granule_leaves{};

constexpr std::uint64_t bit_of_granule(std::size_t granule) noexcept {
  return std::uint64_t{1} << (granule % 64);
}

GranuleWord* word_of_granule(std::size_t granule) noexcept {
  if (granule / granules_per_leaf >= granule_leaves.size()) return nullptr;
  GranuleLeaf* leaf = granule_leaves[granule / granules_per_leaf].load(std::memory_order_acquire);
  return leaf == nullptr ? nullptr : &(*leaf)[granule % granules_per_leaf / 64];
}

bool granule_is_marked(std::size_t granule) noexcept {
  const GranuleWord* word = word_of_granule(granule);
  return word != nullptr && (word->load(std::memory_order_relaxed) & bit_of_granule(granule)) != 0;
}

PAGELEDGER_COLD void mark_granule(std::size_t granule) noexcept {
  if (granule / granules_per_leaf >= granule_leaves.size()) return;
  if (word_of_granule(granule) == nullptr) {
    void* storage = own_allocate(sizeof(GranuleLeaf));
    if (storage == nullptr) return;
    GranuleLeaf* none = nullptr;
    if (!granule_leaves[granule / granules_per_leaf].compare_exchange_strong(
            none, new (storage) GranuleLeaf{})) {
      own_free(storage, sizeof(GranuleLeaf));
    }
  }
  word_of_granule(granule)->fetch_or(bit_of_granule(granule), std::memory_order_relaxed);
}

}  // namespace

void note_block(Range block) noexcept {
  for (std::size_t at = block.begin / granule_size; at <= (block.end - 1) / granule_size; ++at) {
    if (!granule_is_marked(at)) mark_granule(at);
  }
}

void forget_block(Range block) noexcept {
  if (block.size() < smallest_huge_block) return;
  for (std::size_t at = block.begin / granule_size; at <= (block.end - 1) / granule_size; ++at) {
    if (GranuleWord* word = word_of_granule(at)) {
      word->fetch_and(~bit_of_granule(at), std::memory_order_relaxed);
    }
  }
}

bool owns(std::uintptr_t address) noexcept { return granule_is_marked(address / granule_size); }

std::uintptr_t end_of_first_owner(Range range) noexcept {
  const bool owned = owns(range.begin);
  for (std::size_t at = range.begin / granule_size + 1; at <= (range.end - 1) / granule_size;) {
    if (granule_is_marked(at) != owned) return at * granule_size;
    at += word_of_granule(at) != nullptr ? 1 : granules_per_leaf - at % granules_per_leaf;
  }
  return range.end;
}

}  // namespace pageledger::base::allocator

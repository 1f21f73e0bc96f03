#include "nmt/heap/block_cache.h"

#include <span>

#include "base/system.h"

namespace pageledger::nmt {
namespace {

constexpr std::size_t longest_list = 64;
constexpr std::size_t first_refill = 2;

// A list that is refilled and spilled by halves goes to the allocator once in (capacity / 2)^2
// calls of a random mix.
constexpr auto list_capacities = [] {
  constexpr std::size_t bytes_per_list = std::size_t{24} << 10;
  std::array<std::uint8_t, size_class_count> capacities{};
  for (std::size_t i = 0; i < capacities.size() && !base::allocator::watched; ++i) {
    capacities[i] =
        static_cast<std::uint8_t>(std::min(bytes_per_list / class_sizes[i], longest_list));
  }
  return capacities;
}();

}  // namespace

void BlockCache::refill(SizeClass size_class) noexcept {
  const base::KeepLastError keep;
  const std::size_t wanted = next_refill_[size_class];
  next_refill_[size_class] =
      static_cast<std::uint8_t>(std::min<std::size_t>(2 * wanted, list_capacities[size_class] / 2));
  std::array<void*, longest_list / 2> blocks;
  std::size_t count =
      base::allocator::allocate_small(class_sizes[size_class], std::span(blocks).first(wanted));
  // The list may have filled if the allocator has called a host's malloc that is built on this
  // heap.
  release_until_room(size_class, count);
  // Backwards, so that they are handed out in the allocator's order, which is by address.
  while (count > 0) push(size_class, blocks[--count]);
}

void BlockCache::spill(SizeClass size_class) noexcept {
  const base::KeepLastError keep;
  release_until_room(size_class, list_capacities[size_class] / 2U);
}

void BlockCache::flush() noexcept {
  const base::KeepLastError keep;
  for (SizeClass i = 0; i < size_class_count; ++i) release_until_room(i, list_capacities[i]);
  next_refill_.fill(first_refill);
}

void BlockCache::abandon() noexcept {
  first_.fill(nullptr);
  std::copy(list_capacities.begin(), list_capacities.end(), room_.begin());
  next_refill_.fill(first_refill);
}

void BlockCache::release_until_room(SizeClass size_class, std::size_t room) noexcept {
  std::array<void*, longest_list> blocks;
  std::size_t count = 0;
  while (room_[size_class] < room) blocks[count++] = pop(size_class);
  if (count != 0) base::allocator::release_small(std::span(blocks.data(), count));
}

}  // namespace pageledger::nmt

#include "nmt/heap/block_cache.h"

#include "base/system.h"

namespace pageledger::nmt {
namespace {

// A list that is refilled and spilled by halves goes to the allocator once in (capacity / 2)^2
// calls of a random mix.
constexpr std::size_t list_capacity(std::size_t size_class) noexcept {
  if (base::allocator::watched) return 0;
  constexpr std::size_t bytes_per_list = std::size_t{24} << 10;
  return std::min<std::size_t>(bytes_per_list / class_sizes[size_class], 64);
}

}  // namespace

void BlockCache::refill(std::size_t size) noexcept {
  const base::KeepLastError keep;
  const std::size_t size_class = class_of(size);
  std::array<void*, 32> blocks;
  std::size_t count = 0;
  for (const std::size_t wanted = list_capacity(size_class) / 2; count < wanted; ++count) {
    blocks[count] =
        base::allocator::allocate(class_sizes[size_class], base::allocator::plain_alignment, false);
    if (blocks[count] == nullptr) break;
  }
  // Backwards, so that they are handed out in the allocator's order, which is by address. The list
  // may no longer be empty if the allocator has called a host's malloc that is built on this heap.
  for (List& list = lists_[size_class]; count > 0;) {
    if (list.room == 0) spill(size);
    list.push(blocks[--count]);
  }
}

void BlockCache::spill(std::size_t size) noexcept {
  release_until_room(class_of(size), list_capacity(class_of(size)) / 2);
}

void BlockCache::flush() noexcept {
  for (std::size_t i = 0; i < lists_.size(); ++i) release_until_room(i, list_capacity(i));
}

void BlockCache::abandon() noexcept {
  for (std::size_t i = 0; i < lists_.size(); ++i) lists_[i] = {.room = list_capacity(i)};
}

void BlockCache::release_until_room(std::size_t size_class, std::size_t room) noexcept {
  const base::KeepLastError keep;
  for (List& list = lists_[size_class]; list.room < room;) {
    base::allocator::release(list.pop(), class_sizes[size_class]);
  }
}

}  // namespace pageledger::nmt

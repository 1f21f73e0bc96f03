#include "nmt/heap/block_cache.h"

#include <span>

#include "base/system.h"

namespace pageledger::nmt {
namespace {

constexpr std::size_t largest_batch = 32;
constexpr std::size_t first_refill = 2;
constexpr std::uint32_t most_earned_bytes = 2 << 20;

// How many blocks go to or from the allocator at once. A list starts with room for two batches.
constexpr auto batch_sizes = [] {
  constexpr std::size_t bytes_per_batch = std::size_t{12} << 10;
  std::array<std::uint8_t, size_class_count> sizes{};
  for (std::size_t i = 0; i < sizes.size() && !base::allocator::watched; ++i) {
    sizes[i] = static_cast<std::uint8_t>(std::min(bytes_per_batch / class_sizes[i], largest_batch));
  }
  return sizes;
}();

}  // namespace

void BlockCache::refill(SizeClass size_class) noexcept {
  const base::KeepLastError keep;
  History& history = histories_[size_class];
  const std::uint32_t wanted = history.next_refill;
  history.next_refill = std::min<std::uint32_t>(2 * wanted, batch_sizes[size_class]);
  std::array<void*, largest_batch> blocks;
  std::size_t count =
      base::allocator::allocate_small(class_sizes[size_class], std::span(blocks).first(wanted));

  const std::uint32_t earned = std::min(
      {wanted, history.spilled, (most_earned_bytes - earned_bytes_) / class_sizes[size_class]});
  history.spilled -= earned;
  history.earned += earned;
  earned_bytes_ += earned * class_sizes[size_class];
  room_[size_class] += earned;

  // The list may have filled if the allocator has called a host's malloc that is built on this
  // heap.
  if (room_[size_class] < count) release(size_class, count);
  // Backwards, so that they are handed out in the allocator's order.
  while (count > 0) push(size_class, blocks[--count]);
}

void BlockCache::spill() noexcept {
  const base::KeepLastError keep;
  const SizeClass size_class = waiting_class_;
  History& history = histories_[size_class];
  const std::uint32_t batch = batch_sizes[size_class];
  const std::uint32_t lost = std::min(batch, history.earned);
  release(size_class, batch + lost);
  history.spilled = std::min(history.spilled + batch + lost, most_earned_bytes);
  history.earned -= lost;
  earned_bytes_ -= lost * class_sizes[size_class];
  room_[size_class] -= lost;
}

void BlockCache::flush() noexcept {
  const base::KeepLastError keep;
  if (!has_room()) spill();
  add(no_class, &stand_in_);
  for (SizeClass i = 0; i < size_class_count; ++i) {
    while (first(i) != nullptr) release(i, largest_batch);
  }
  abandon();
}

void BlockCache::abandon() noexcept {
  waiting_ = &stand_in_;
  waiting_class_ = no_class;
  room_[no_class] = SIZE_MAX;
  first_.fill(nullptr);
  for (SizeClass i = 0; i < size_class_count; ++i) room_[i] = std::size_t{2} * batch_sizes[i];
  histories_.fill({.next_refill = first_refill});
  earned_bytes_ = 0;
}

// In the order in which they were freed. Shuffled, the allocator's own lists would defeat the
// processor's prefetching.
void BlockCache::release(SizeClass size_class, std::size_t most) noexcept {
  std::array<void*, 2 * largest_batch> blocks;
  std::size_t count = 0;
  while (count < most && first(size_class) != nullptr)
    blocks[blocks.size() - ++count] = pop(size_class);
  base::allocator::release_small(std::span(blocks).last(count));
}

}  // namespace pageledger::nmt

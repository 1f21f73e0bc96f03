#include "base/pool.h"

#include <bit>
#include <new>

#include "base/lock.h"
#include "base/own_pages.h"

namespace pageledger::base {
namespace {

constexpr std::size_t pool_step = 16;
constexpr std::size_t largest_stepped = 1024;
constexpr std::size_t largest_pooled = own_chunk_size / 2;

constexpr std::size_t pooled_size(std::size_t size) noexcept {
  return size <= largest_stepped ? align_up(std::max(size, pool_step), pool_step)
                                 : std::bit_ceil(size);
}

constexpr std::size_t size_class_of(std::size_t pooled) noexcept {
  if (pooled <= largest_stepped) return pooled / pool_step - 1;
  const auto doublings = static_cast<std::size_t>(std::countr_zero(pooled / largest_stepped));
  return largest_stepped / pool_step - 1 + doublings;
}

constinit Pool shared_pool;

}  // namespace

void* Pool::allocate(std::size_t size) noexcept {
  static_assert(size_class_of(largest_pooled) == size_classes - 1);
  if (size > largest_pooled) return map_own_block(size);
  size = pooled_size(size);
  if (FreeBlock*& first = free_lists_[size_class_of(size)]; first != nullptr) {
    FreeBlock* block = first;
    first = block->next;
    return block;
  }
  const std::size_t alignment = is_aligned(size, 64) ? 64 : pool_step;
  if (fresh_.size() < size + alignment && !grow()) return nullptr;
  const Range block = Range::sized(align_up(fresh_.begin, alignment), size);
  fresh_.begin = block.end;
  return block.pointer();
}

void Pool::free(void* block, std::size_t size) noexcept {
  if (block == nullptr) return;
  if (size > largest_pooled) return unmap_own_block(block);
  FreeBlock*& first = free_lists_[size_class_of(pooled_size(size))];
  first = new (block) FreeBlock{first};
}

bool Pool::grow() noexcept {
  const std::byte* start = take_own_chunk();
  if (start == nullptr) return false;
  // A pool that grows alone gets adjacent chunks, and so wastes nothing at their ends.
  const Range chunk = Range::sized(start, own_chunk_size);
  fresh_ = {fresh_.end == chunk.begin ? fresh_.begin : chunk.begin, chunk.end};
  return true;
}

void* own_allocate(std::size_t size) noexcept {
  if (size > largest_pooled) return map_own_block(size);
  const Hold hold(LockId::own_pool);
  return shared_pool.allocate(size);
}

void own_free(void* block, std::size_t size) noexcept {
  const Hold hold(LockId::own_pool);
  shared_pool.free(block, size);
}

}  // namespace pageledger::base

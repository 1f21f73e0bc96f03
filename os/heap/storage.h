// Uncounted memory for blocks, from the thread's cache or from the allocator. Take and give it
// during a Visit. None of this changes errno.
#pragma once

#include <cstddef>
#include <cstring>

#include "nmt/heap/thread_state.h"
#include "os/heap/shape.h"

namespace pageledger::os::heap {

struct Storage {
  constexpr bool cacheable() const noexcept {
    return !base::allocator::watched && size <= nmt::largest_cached && alignment == plain_alignment;
  }

  std::size_t size = 0;
  std::size_t alignment = plain_alignment;
};

constexpr Storage storage_for(BlockKind kind, const Shape& shape) noexcept {
  return {storage_size(kind, shape.size, shape.alignment), shape.alignment};
}

enum class Fill : bool { none, zero };

std::byte* take_from_allocator(Storage storage, Fill fill) noexcept;
void give_to_allocator(std::byte* start, Storage storage) noexcept;

// Whether `start`, which was taken as `now`, can serve as `wanted` without wasting half of it.
bool can_reuse(const std::byte* start, Storage now, Storage wanted) noexcept;

PAGELEDGER_ALWAYS_INLINE std::byte* take_storage(nmt::ThreadState* state, Storage storage,
                                                 Fill fill) noexcept {
  if (state == nullptr || !storage.cacheable()) return take_from_allocator(storage, fill);
  const nmt::SizeClass size_class = nmt::class_of(storage.size);
  if (state->cache.first(size_class) == nullptr) [[unlikely]] {
    state->cache.refill(size_class);
    if (state->cache.first(size_class) == nullptr) return nullptr;
  }
  void* start = state->cache.pop(size_class);
  return static_cast<std::byte*>(fill == Fill::zero ? std::memset(start, 0, storage.size) : start);
}

PAGELEDGER_ALWAYS_INLINE void give_storage(nmt::ThreadState* state, std::byte* start,
                                           Storage storage) noexcept {
  if (state == nullptr || !storage.cacheable()) return give_to_allocator(start, storage);
  if (!state->cache.has_room()) [[unlikely]] {
    state->cache.spill();
  }
  state->cache.add(nmt::class_of(storage.size), start);
}

}  // namespace pageledger::os::heap

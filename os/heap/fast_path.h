// Calls on small blocks that need only the calling thread's own state: no atomic read-modify-write,
// no lock and no call. Each either does the whole job or changes nothing.
#pragma once

#include <algorithm>
#include <cstring>

#include "nmt/heap/counting.h"
#include "nmt/heap/thread_state.h"
#include "os/heap/shape.h"

namespace pageledger::os::heap {

template <BlockKind Kind>
inline constexpr std::size_t largest_fast = nmt::largest_cached - storage_size(Kind, 0);

template <BlockKind Kind>
PAGELEDGER_ALWAYS_INLINE nmt::BlockCache::List& list_for(nmt::ThreadState& state,
                                                         std::size_t size) noexcept {
  return state.cache.list_for(storage_size(Kind, size));
}

// Counted storage for a block without a stack, or null.
template <BlockKind Kind>
PAGELEDGER_ALWAYS_INLINE std::byte* try_take(nmt::ThreadState& state, std::size_t size,
                                             nmt::Tag tag) noexcept {
  if (size > largest_fast<Kind>) [[unlikely]] {
    return nullptr;
  }
  const std::uint64_t allocated = state.allocated + size;
  nmt::BlockCache::List& list = list_for<Kind>(state, size);
  if (allocated >= state.slow_at.load(std::memory_order_relaxed) || list.first == nullptr ||
      !nmt::try_count_growth(state, tag, size, Kind, 1)) [[unlikely]] {
    return nullptr;
  }
  state.allocated = allocated;
  return static_cast<std::byte*>(list.pop());
}

// `size` is at most `largest_fast`.
template <BlockKind Kind>
PAGELEDGER_ALWAYS_INLINE bool try_give(nmt::ThreadState& state, std::byte* storage,
                                       std::size_t size, nmt::Tag tag) noexcept {
  nmt::BlockCache::List& list = list_for<Kind>(state, size);
  if (list.room == 0 || !nmt::try_count_shrinkage(state, tag, size, Kind, 1)) [[unlikely]] {
    return false;
  }
  list.push(storage);
  return true;
}

// The storage that now holds the caller's bytes, or null. `old_size` is at most `largest_fast`.
template <BlockKind Kind>
PAGELEDGER_ALWAYS_INLINE std::byte* try_resize(nmt::ThreadState& state, std::byte* storage,
                                               std::size_t old_size, std::size_t new_size,
                                               nmt::Tag tag) noexcept {
  const std::uint64_t allocated = state.allocated + new_size;
  if (new_size > largest_fast<Kind> || allocated >= state.slow_at.load(std::memory_order_relaxed)) {
    return nullptr;
  }
  nmt::BlockCache::List& from = list_for<Kind>(state, old_size);
  nmt::BlockCache::List& to = list_for<Kind>(state, new_size);
  if (&from != &to && (from.room == 0 || to.first == nullptr)) return nullptr;
  if (new_size > old_size ? !nmt::try_count_growth(state, tag, new_size - old_size, Kind, 0)
                          : !nmt::try_count_shrinkage(state, tag, old_size - new_size, Kind, 0)) {
    return nullptr;
  }
  state.allocated = allocated;
  if (&from == &to) return storage;
  auto* moved = static_cast<std::byte*>(to.pop());
  constexpr std::size_t prefix = prefix_size(Kind, plain_alignment);
  std::memcpy(moved + prefix, storage + prefix, std::min(old_size, new_size));
  from.push(storage);
  return moved;
}

}  // namespace pageledger::os::heap

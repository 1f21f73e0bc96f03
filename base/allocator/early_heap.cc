#include "base/allocator/early_heap.h"

#include <array>
#include <bit>
#include <cstring>
#include <new>

#include "base/lock.h"
#include "base/own_pages.h"
#include "base/system.h"

namespace pageledger::base::allocator {
namespace {

// A power of two in size. It starts with the link of its free list.
struct alignas(16) EarlySlot {
  EarlySlot* next = nullptr;
};

// Stands just before each block.
struct alignas(16) EarlyPrefix {
  EarlySlot* slot = nullptr;
  std::size_t slot_size = 0;
};

// LockId::own_pool guards these.
constinit Range early_unused;
constinit std::uintptr_t early_committed_end = 0;
constinit std::array<EarlySlot*, std::bit_width(early_heap_size)> early_free_lists{};

EarlySlot*& early_free_list(std::size_t slot_size) noexcept {
  return early_free_lists[static_cast<std::size_t>(std::countr_zero(slot_size))];
}

EarlySlot* take_early_slot(std::size_t size) noexcept {
  const Hold hold(LockId::own_pool);
  if (EarlySlot* slot = early_free_list(size)) {
    early_free_list(size) = slot->next;
    return slot;
  }
  if (early_unused.end == 0) {
    const std::byte* start = reserve_raw_pages(early_heap_size);
    if (start == nullptr) return nullptr;
    early_unused = Range::sized(start, early_heap_size);
    early_committed_end = early_unused.begin;
    early_heap_start.store(early_unused.begin, std::memory_order_relaxed);
  }
  if (size > early_unused.size()) return nullptr;
  const Range slot = Range::sized(early_unused.begin, size);
  if (slot.end > early_committed_end) {
    const std::size_t more = align_up(slot.end - early_committed_end, own_chunk_size);
    if (!commit_raw_pages(pointer_to(early_committed_end), more)) return nullptr;
    early_committed_end += more;
  }
  early_unused.begin = slot.end;
  return new (slot.pointer()) EarlySlot;
}

EarlyPrefix early_prefix_of(const void* block) noexcept {
  return *(static_cast<const EarlyPrefix*>(block) - 1);
}

}  // namespace

constinit std::atomic<std::uintptr_t> early_heap_start = UINTPTR_MAX - early_heap_size;

void* allocate_early(std::size_t size, std::size_t alignment, bool zeroed) noexcept {
  if (size >= early_heap_size || alignment > early_heap_size - size) return nullptr;
  const std::size_t slot_size = std::bit_ceil(std::max<std::size_t>(size, 1) + alignment);
  EarlySlot* slot = slot_size <= early_heap_size ? take_early_slot(slot_size) : nullptr;
  if (slot == nullptr) return nullptr;
  std::byte* block = pointer_to(align_up(address_of(slot) + sizeof(EarlyPrefix), alignment));
  new (block - sizeof(EarlyPrefix)) EarlyPrefix{slot, slot_size};
  return zeroed ? std::memset(block, 0, size) : block;
}

void release_early(void* block) noexcept {
  const EarlyPrefix prefix = early_prefix_of(block);
  const Hold hold(LockId::own_pool);
  EarlySlot*& first = early_free_list(prefix.slot_size);
  first = new (prefix.slot) EarlySlot{first};
}

std::size_t early_size(const void* block) noexcept {
  const EarlyPrefix prefix = early_prefix_of(block);
  return address_of(prefix.slot) + prefix.slot_size - address_of(block);
}

}  // namespace pageledger::base::allocator

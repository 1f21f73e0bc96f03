#include "base/allocator/allocator.h"

#include "base/allocator/calls.h"
#include "base/allocator/early_heap.h"
#include "base/allocator/granules.h"

namespace pageledger::base::allocator {
namespace {

const Calls* calls_in_use() noexcept {
#if PAGELEDGER_SANITIZER_HEAP
  return &sanitizer_calls;
#else
  return mimalloc_calls.load(std::memory_order_acquire);
#endif
}

void* allocate_from(const Calls& calls, std::size_t size, std::size_t alignment,
                    bool zeroed) noexcept {
  // mimalloc aligns its smallest blocks to 8 bytes only.
  if (!watched) size = std::max(size, plain_alignment);
  if (alignment == plain_alignment) return zeroed ? calls.zalloc(size) : calls.malloc(size);
  return zeroed ? calls.zalloc_aligned(size, alignment) : calls.malloc_aligned(size, alignment);
}

}  // namespace

void load() noexcept {
  if (PAGELEDGER_SANITIZER_HEAP == 0) load_mimalloc();
}

void* allocate(std::size_t size, std::size_t alignment, bool zeroed) noexcept {
  const Calls* calls = calls_in_use();
  if (calls == nullptr) return allocate_early(size, alignment, zeroed);
  void* block = allocate_from(*calls, size, alignment, zeroed);
  if (PAGELEDGER_SANITIZER_HEAP == 0 && block != nullptr) note_block(Range::sized(block, size));
  return block;
}

void release(void* block, std::size_t size) noexcept {
  if (is_early(block)) return release_early(block);
  forget_block(Range::sized(block, size));
  calls_in_use()->free(block);
}

std::size_t usable_size(const void* block) noexcept {
  return is_early(block) ? early_size(block) : calls_in_use()->usable_size(block);
}

void give_back_free_memory() noexcept {
  if (const Calls* calls = calls_in_use()) calls->collect(true);
}

void finish_thread() noexcept {
  if (const Calls* calls = calls_in_use()) calls->thread_done();
}

}  // namespace pageledger::base::allocator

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
  const auto aligned = zeroed ? calls.zalloc_aligned : calls.malloc_aligned;
  void* block = aligned(size, alignment);
  if (is_aligned(address_of(block), alignment)) return block;
  // mimalloc 2.0 takes a small block to be aligned to its size, though its page starts at an
  // offset. An odd size rules that short cut out.
  calls.free(block);
  return aligned(size | 1, alignment);
}

// A block's user may resize it in place, down to half of what is usable.
Range extent_of(const Calls& calls, const void* block, std::size_t size) noexcept {
  return Range::sized(block, size < smallest_huge_block / 2 ? size : calls.usable_size(block));
}

// Early releases of mimalloc 2 give back the free pages of a segment only while no thread owns it.
// Deleting a thread's backing heap disowns its segments, and leaves it usable. Another heap does
// the collecting, since the main thread's own would first take all segments back.
void purge_segments_in_use(const Version2Calls& calls) noexcept {
  void* collector = calls.heap_new();
  if (collector == nullptr) return;
  calls.heap_delete(calls.heap_get_backing());
  calls.heap_collect(collector, true);
  calls.heap_delete(collector);
}

}  // namespace

void load() noexcept {
  if (PAGELEDGER_SANITIZER_HEAP == 0) load_mimalloc();
}

void* allocate(std::size_t size, std::size_t alignment, bool zeroed) noexcept {
  const Calls* calls = calls_in_use();
  if (calls == nullptr) return allocate_early(size, alignment, zeroed);
  void* block = allocate_from(*calls, size, alignment, zeroed);
  if (PAGELEDGER_SANITIZER_HEAP == 0 && block != nullptr) {
    note_block(extent_of(*calls, block, size));
  }
  return block;
}

void release(void* block, std::size_t size) noexcept {
  if (is_early(block)) return release_early(block);
  const Calls& calls = *calls_in_use();
  forget_block(extent_of(calls, block, size));
  calls.free(block);
}

std::size_t allocate_small(std::size_t size, std::span<void*> blocks) noexcept {
  const Calls* calls = calls_in_use();
  std::uintptr_t noted = 0;
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    blocks[i] =
        calls != nullptr ? calls->malloc(size) : allocate_early(size, plain_alignment, false);
    if (blocks[i] == nullptr) return i;
    // Most lie in the granule of the one before.
    const std::uintptr_t last_byte = address_of(blocks[i]) + size - 1;
    if (PAGELEDGER_SANITIZER_HEAP == 0 && (last_byte ^ noted) >= granule_size && calls != nullptr) {
      note_block(Range::sized(blocks[i], size));
      noted = last_byte;
    }
  }
  return blocks.size();
}

void release_small(std::span<void* const> blocks) noexcept {
  const Calls* calls = calls_in_use();
  for (void* block : blocks) {
    if (is_early(block)) {
      release_early(block);
    } else {
      calls->free(block);
    }
  }
}

std::size_t usable_size(const void* block) noexcept {
  return is_early(block) ? early_size(block) : calls_in_use()->usable_size(block);
}

void give_back_free_memory() noexcept {
  const Calls* calls = calls_in_use();
  if (calls == nullptr) return;
  if (calls->version_2.heap_get_backing != nullptr) purge_segments_in_use(calls->version_2);
  calls->collect(true);
}

void start_thread() noexcept {
  if (const Calls* calls = calls_in_use()) calls->thread_init();
}

void finish_thread() noexcept {
  const Calls* calls = calls_in_use();
  if (calls != nullptr && calls->version_2.thread_done != nullptr) calls->version_2.thread_done();
}

}  // namespace pageledger::base::allocator

// A sanitizer's malloc in the place of mimalloc.
#include "base/allocator/allocator.h"
#include "base/allocator/calls.h"

#if PAGELEDGER_SANITIZER_HEAP
#include <malloc.h>
#include <sanitizer/asan_interface.h>

#include <cstdlib>
#include <cstring>
#endif

namespace pageledger::base::allocator {

#if PAGELEDGER_SANITIZER_HEAP

namespace {

void* sanitizer_allocate(std::size_t size, std::size_t alignment) {
  // Past their bound the sanitizers end the process instead of failing.
  constexpr std::size_t bound = std::size_t{1} << 38;
  void* block = nullptr;
  if (size >= bound || alignment >= bound) return nullptr;
  return posix_memalign(&block, alignment, size) == 0 ? block : nullptr;
}

void* sanitizer_allocate_zeroed(std::size_t size, std::size_t alignment) {
  void* block = sanitizer_allocate(size, alignment);
  return block == nullptr ? nullptr : std::memset(block, 0, size);
}

}  // namespace

const Calls sanitizer_calls{
    .malloc = [](std::size_t size) { return sanitizer_allocate(size, plain_alignment); },
    .zalloc = [](std::size_t size) { return sanitizer_allocate_zeroed(size, plain_alignment); },
    .malloc_aligned = sanitizer_allocate,
    .zalloc_aligned = sanitizer_allocate_zeroed,
    .free = [](void* block) { std::free(block); },
    .usable_size = [](const void* block) { return malloc_usable_size(const_cast<void*>(block)); },
    .collect = [](bool /*force*/) {},
    .thread_init = [] {},
};

#endif

#if PAGELEDGER_SANITIZER_HEAP && PAGELEDGER_ASAN
void hide(const void* start, std::size_t size) noexcept {
  __asan_poison_memory_region(start, size);
}
void reveal(const void* start, std::size_t size) noexcept {
  __asan_unpoison_memory_region(start, size);
}
#endif

}  // namespace pageledger::base::allocator

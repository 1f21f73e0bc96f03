// The allocator under the tagged heap: mimalloc, or the malloc of a sanitizer. Its calls may change
// errno, and it is not safe across a fork; its callers see to both.
#pragma once

#include <cstddef>
#include <span>

#include "base/compiler.h"

// ASan cannot see into mimalloc, and TSan cannot see its synchronization.
#if (PAGELEDGER_ASAN || PAGELEDGER_TSAN) && !defined(_WIN32)
#define PAGELEDGER_SANITIZER_HEAP 1
#else
#define PAGELEDGER_SANITIZER_HEAP 0
#endif

namespace pageledger::base::allocator {

inline constexpr std::size_t plain_alignment = 16;
static_assert(plain_alignment >= alignof(std::max_align_t));

// Whether ASan watches each block, which must then be neither rounded up nor kept for reuse.
inline constexpr bool watched = PAGELEDGER_SANITIZER_HEAP != 0 && PAGELEDGER_ASAN != 0;

// Once, from the library's constructor. It may call the host's malloc.
void load() noexcept;

// `alignment` is a power of two, and at least `plain_alignment`.
void* allocate(std::size_t size, std::size_t alignment, bool zeroed) noexcept;
void release(void* block, std::size_t size) noexcept;
std::size_t usable_size(const void* block) noexcept;

// The same for several blocks of a few KiB at most. It returns how many it could allocate.
std::size_t allocate_small(std::size_t size, std::span<void*> blocks) noexcept;
void release_small(std::span<void* const> blocks) noexcept;

void give_back_free_memory() noexcept;

// What a thread's first allocation would do. It may call the host's malloc.
void start_thread() noexcept;
// Hands the calling thread's pages to the other threads. It may allocate again afterwards. With
// mimalloc 3 that is left to its own destructor.
void finish_thread() noexcept;

// Only where `watched`: these make bytes of a live block fault, and work again.
void hide(const void* start, std::size_t size) noexcept;
void reveal(const void* start, std::size_t size) noexcept;

}  // namespace pageledger::base::allocator

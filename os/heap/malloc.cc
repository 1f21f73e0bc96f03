// os::malloc and its kin.
#include "pageledger/os/malloc.h"

#include <bit>
#include <cstring>

#include "base/allocator/granules.h"
#include "base/safe_read.h"
#include "os/heap/attempt.h"
#include "os/heap/blocks.h"
#include "os/heap/fast_path.h"
#include "os/heap/header.h"
#include "os/heap/misuse.h"

namespace pageledger::os {
namespace heap {
namespace {

constexpr BlockKind with_header = BlockKind::with_header;

PAGELEDGER_ALWAYS_INLINE nmt::ThreadState* malloc_fast_state() noexcept {
  return base::allocator::watched ? nullptr : nmt::fast_path_state();
}

PAGELEDGER_ALWAYS_INLINE void* dress(std::byte* storage, std::size_t size, nmt::Tag tag) noexcept {
  write_header({storage + header_size, {size, tag}});
  return storage + header_size;
}

PAGELEDGER_ALWAYS_INLINE void* try_malloc(std::size_t size, nmt::Tag tag) noexcept {
  nmt::ThreadState* state = malloc_fast_state();
  std::byte* storage = state != nullptr ? try_take<with_header>(*state, size, tag) : nullptr;
  return storage != nullptr ? dress(storage, size, tag) : nullptr;
}

// Whether `pointer` is a small, whole block without a stack, which it then puts in `block`.
PAGELEDGER_ALWAYS_INLINE bool read_plain(void* pointer, Block& block) noexcept {
  auto* start = static_cast<std::byte*>(pointer);
  if (needs_care(base::address_of(start))) return false;
  const auto header = load_edge<CheckedWord>(start - header_size);
  const Summary summary(header.word);
  const std::uint64_t size = summary.size_if_plain();
  block = {start, {size, summary.tag()}};
  return header.intact(base::address_of(start)) && size <= largest_fast<with_header> &&
         load_edge<std::uint32_t>(start + size) == canary;
}

// Ends the process unless `pointer` is a live, whole block.
PAGELEDGER_ALWAYS_INLINE Block read_block(const void* pointer, const char* call) noexcept {
  const std::uintptr_t address = base::address_of(pointer);
  if (needs_care(address) && !base::allocator::owns(address - header_size) &&
      !base::read_if_readable<CheckedWord>(address - header_size)) {
    end_on_bad_block(address, call);
  }
  std::byte* start = base::pointer_to(address);
  const auto header = load_edge<CheckedWord>(start - header_size);
  const Summary summary(header.word);
  if (!header.intact(address) || summary.mark() != live_mark) end_on_bad_block(address, call);
  Block block{start, {summary.size(), summary.tag()}, summary.site()};
  if (summary.size() == Summary::extended) {
    const auto extent = load_edge<CheckedWord>(start - 2 * header_size);
    if (!extent.intact(address)) end_on_bad_block(address, call);
    block.shape = shape_of_extent(extent.word, summary.tag());
  }
  if (load_edge<std::uint32_t>(start + block.shape.size) != canary) end_on_bad_block(address, call);
  return block;
}

// A block of Level::off, as far as the allocator can tell.
Block uncounted_block(void* pointer) noexcept {
  const std::size_t size = base::allocator::usable_size(pointer);
  // Storage that falls short of a class must stay out of the cache, as aligned storage does.
  const bool odd = size <= nmt::largest_cached && nmt::class_sizes[nmt::class_of(size)] != size;
  return {static_cast<std::byte*>(pointer),
          {size, nmt::Tag{}, odd ? 2 * plain_alignment : plain_alignment}};
}

PAGELEDGER_NOINLINE void* malloc_slowly(std::size_t size, nmt::Tag tag, std::size_t alignment,
                                        Fill fill, stacktrace::Caller caller) noexcept {
  nmt::ThreadState* state = nmt::state_for_heap_call();
  return counts(state) ? make_block<with_header>(state, {size, tag, alignment}, fill, caller)
                       : make_block<BlockKind::bare>(state, {size, tag, alignment}, fill, caller);
}

// Without a tag, the block keeps its own.
PAGELEDGER_NOINLINE void* realloc_slowly(void* pointer, std::size_t size,
                                         std::optional<nmt::Tag> tag,
                                         stacktrace::Caller caller) noexcept {
  if (pointer == nullptr) {
    return malloc_slowly(size, tag ? *tag : nmt::current_tag(), plain_alignment, Fill::none,
                         caller);
  }
  nmt::ThreadState* state = nmt::state_for_heap_call();
  if (!counts(state)) {
    return remake_block<BlockKind::bare>(state, uncounted_block(pointer), {size, {}}, caller);
  }
  const Block old = read_block(pointer, "os::realloc");
  return remake_block<with_header>(state, old, {size, tag.value_or(old.shape.tag)}, caller);
}

PAGELEDGER_ALWAYS_INLINE void* try_realloc(void* pointer, std::size_t size,
                                           std::optional<nmt::Tag> tag) noexcept {
  if (pointer == nullptr && tag) return try_malloc(size, *tag);
  nmt::ThreadState* state = malloc_fast_state();
  Block old;
  if (state == nullptr || !read_plain(pointer, old) || (tag && *tag != old.shape.tag)) {
    return nullptr;
  }
  std::byte* storage =
      try_resize<with_header>(*state, old.start - header_size, old.shape.size, size, old.shape.tag);
  if (storage == nullptr) return nullptr;
  mark_freed(old);
  return dress(storage, size, old.shape.tag);
}

PAGELEDGER_NOINLINE void free_slowly(void* pointer) noexcept {
  if (pointer == nullptr) return;
  nmt::ThreadState* state = nmt::state_for_heap_call();
  if (!counts(state)) return drop_block<BlockKind::bare>(state, uncounted_block(pointer));
  drop_block<with_header>(state, read_block(pointer, "os::free"));
}

}  // namespace
}  // namespace heap

// Each public call stays a function, also under link-time optimization: stacks start at its caller.

PAGELEDGER_NOINLINE void* malloc(std::size_t size, nmt::Tag tag) noexcept {
  if (void* block = heap::try_malloc(size, tag)) [[likely]] {
    return block;
  }
  return heap::malloc_slowly(size, tag, heap::plain_alignment, heap::Fill::none,
                             PAGELEDGER_CALLER());
}

PAGELEDGER_NOINLINE void* calloc(std::size_t count, std::size_t size, nmt::Tag tag) noexcept {
  const bool both_small = ((count | size) >> (4 * sizeof size)) == 0;  // spares the division
  if (!both_small && size != 0 && count > SIZE_MAX / size) return heap::fail(ENOMEM);
  if (void* block = heap::try_malloc(count * size, tag)) return std::memset(block, 0, count * size);
  return heap::malloc_slowly(count * size, tag, heap::plain_alignment, heap::Fill::zero,
                             PAGELEDGER_CALLER());
}

PAGELEDGER_NOINLINE void* aligned_alloc(std::size_t alignment, std::size_t size,
                                        nmt::Tag tag) noexcept {
  if (!std::has_single_bit(alignment)) return heap::fail(EINVAL);
  return heap::malloc_slowly(size, tag, std::max(alignment, heap::plain_alignment),
                             heap::Fill::none, PAGELEDGER_CALLER());
}

PAGELEDGER_NOINLINE char* strdup(const char* text, nmt::Tag tag) noexcept {
  if (text == nullptr) return heap::fail(EINVAL);
  const std::size_t size = std::strlen(text) + 1;
  void* copy = heap::try_malloc(size, tag);
  if (copy == nullptr) {
    copy = heap::malloc_slowly(size, tag, heap::plain_alignment, heap::Fill::none,
                               PAGELEDGER_CALLER());
  }
  return copy == nullptr ? nullptr : static_cast<char*>(std::memcpy(copy, text, size));
}

PAGELEDGER_NOINLINE void* realloc(void* block, std::size_t size, nmt::Tag tag) noexcept {
  if (void* resized = heap::try_realloc(block, size, tag)) return resized;
  return heap::realloc_slowly(block, size, tag, PAGELEDGER_CALLER());
}

PAGELEDGER_NOINLINE void* realloc(void* block, std::size_t size) noexcept {
  if (void* resized = heap::try_realloc(block, size, std::nullopt)) return resized;
  return heap::realloc_slowly(block, size, std::nullopt, PAGELEDGER_CALLER());
}

void free(void* block) noexcept {
  nmt::ThreadState* state = heap::malloc_fast_state();
  heap::Block plain;
  if (state != nullptr && heap::read_plain(block, plain) &&
      heap::try_give<heap::with_header>(*state, plain.start - heap::header_size, plain.shape.size,
                                        plain.shape.tag)) [[likely]] {
    return heap::mark_freed(plain);
  }
  heap::free_slowly(block);
}

std::size_t block_size(const void* block) noexcept {
  if (block == nullptr) return 0;
  if (nmt::fast_path_state() == nullptr && nmt::level_for_heap_call() == nmt::Level::off) {
    return base::allocator::usable_size(block);
  }
  return heap::read_block(block, "os::block_size").shape.size;
}

}  // namespace pageledger::os

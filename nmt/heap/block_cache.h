// A thread's lists of free small blocks. Every free here knows its block's size, so the lists
// can skip the page lookup that mimalloc needs; that pays for the counting.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "base/allocator/allocator.h"

namespace pageledger::nmt {

// Size classes are mimalloc's, so rounding to one wastes nothing: steps of 16 bytes up to 128, then
// four to each doubling.
using SizeClass = std::size_t;
inline constexpr std::size_t size_class_count = 28;
inline constexpr std::size_t class_step = 16;
inline constexpr auto class_sizes = [] {
  std::array<std::uint16_t, size_class_count> sizes{};
  std::size_t size = 0;
  for (std::uint16_t& each : sizes) {
    size += std::max(class_step, std::bit_floor(size) / 4);
    each = static_cast<std::uint16_t>(size);
  }
  return sizes;
}();
inline constexpr std::size_t largest_cached = class_sizes.back();

inline constexpr auto classes_by_step = [] {
  std::array<std::uint8_t, largest_cached / class_step + 1> classes{};
  for (std::size_t i = 1; i < classes.size(); ++i) {
    classes[i] = classes[i - 1];
    if (class_sizes[classes[i]] < i * class_step) ++classes[i];
  }
  return classes;
}();

// `size` is at most `largest_cached`.
PAGELEDGER_ALWAYS_INLINE SizeClass class_of(std::size_t size) noexcept {
  return classes_by_step[(size + class_step - 1) / class_step];
}

// A list for each class, linked through each block's first word.
//
// A list earns room for each block that it has given to the allocator and then had to fetch again,
// so it comes to hold what a collector frees in one cycle. It loses room whenever it overflows, so
// a long run of frees drains it: old blocks would pin the allocator's pages.
//
// A freed block waits for the next one before it joins its list. Its size has often just been asked
// of cold memory, and a store to a list that is not yet known would hold up every load after it.
class BlockCache {
 public:
  BlockCache() noexcept { abandon(); }
  BlockCache(const BlockCache&) = delete;
  BlockCache& operator=(const BlockCache&) = delete;

  PAGELEDGER_ALWAYS_INLINE void* first(SizeClass size_class) const noexcept {
    return first_[size_class];
  }
  PAGELEDGER_ALWAYS_INLINE bool has_room() const noexcept { return room_[waiting_class_] != 0; }

  // `block` is the list's first.
  PAGELEDGER_ALWAYS_INLINE void unlink(SizeClass size_class, void* block) noexcept {
    std::memcpy(&first_[size_class], block, sizeof block);
    ++room_[size_class];
  }
  PAGELEDGER_ALWAYS_INLINE void* pop(SizeClass size_class) noexcept {
    void* block = first(size_class);
    unlink(size_class, block);
    return block;
  }
  // There must be room.
  PAGELEDGER_ALWAYS_INLINE void add(SizeClass size_class, void* block) noexcept {
    push(std::exchange(waiting_class_, size_class), std::exchange(waiting_, block));
  }

  // Fills an empty list from the allocator, if that has memory: with a few blocks at first, so that
  // a short-lived thread takes little, and in the end with a batch.
  void refill(SizeClass size_class) noexcept;
  // Makes room, by giving part of a full list to the allocator.
  void spill() noexcept;
  void flush() noexcept;
  // Forgets the blocks, whose lists a fork may have caught half written.
  void abandon() noexcept;

 private:
  // All in blocks.
  struct History {
    std::uint32_t next_refill = 0;
    std::uint32_t spilled = 0;  // and not yet fetched again
    std::uint32_t earned = 0;
  };

  // While no block waits, `stand_in_` does, for a list that nothing reads.
  static constexpr SizeClass no_class = size_class_count;

  PAGELEDGER_ALWAYS_INLINE void push(SizeClass size_class, void* block) noexcept {
    --room_[size_class];
    std::memcpy(block, &first_[size_class], sizeof block);
    first_[size_class] = block;
  }
  void release(SizeClass size_class, std::size_t most) noexcept;

  void* waiting_;
  SizeClass waiting_class_;
  std::array<void*, size_class_count + 1> first_;
  std::array<std::size_t, size_class_count + 1> room_;
  void* stand_in_;
  std::array<History, size_class_count> histories_;
  std::uint32_t earned_bytes_;
};

}  // namespace pageledger::nmt

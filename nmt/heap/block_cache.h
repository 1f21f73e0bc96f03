// A thread's short lists of free small blocks. Every free here knows its block's size, so the lists
// can skip the page lookup that mimalloc needs; that pays for the counting.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/allocator/allocator.h"

namespace pageledger::nmt {

// Size classes are mimalloc's, so rounding to one wastes nothing: steps of 16 bytes up to 128, then
// four to each doubling.
inline constexpr std::size_t size_class_count = 28;
inline constexpr auto class_sizes = [] {
  std::array<std::uint16_t, size_class_count> sizes{};
  std::size_t size = 0;
  for (std::uint16_t& each : sizes) {
    size += std::max<std::size_t>(16, std::bit_floor(size) / 4);
    each = static_cast<std::uint16_t>(size);
  }
  return sizes;
}();
inline constexpr std::size_t largest_cached = class_sizes.back();

inline constexpr auto classes_by_sixteenths = [] {
  std::array<std::uint8_t, largest_cached / 16 + 1> classes{};
  for (std::size_t i = 1; i < classes.size(); ++i) {
    classes[i] = classes[i - 1];
    if (class_sizes[classes[i]] < i * 16) ++classes[i];
  }
  return classes;
}();

// `size` is at most `largest_cached`.
PAGELEDGER_ALWAYS_INLINE std::size_t class_of(std::size_t size) noexcept {
  return classes_by_sixteenths[(size + 15) / 16];
}

class BlockCache {
 public:
  // The blocks of one class, each linked through its first word.
  struct List {
    PAGELEDGER_ALWAYS_INLINE void* pop() noexcept {
      void* block = first;
      std::memcpy(&first, block, sizeof first);
      ++room;
      return block;
    }
    PAGELEDGER_ALWAYS_INLINE void push(void* block) noexcept {
      std::memcpy(block, &first, sizeof first);
      first = block;
      --room;
    }

    void* first = nullptr;
    std::size_t room = 0;
  };

  BlockCache() noexcept { abandon(); }

  PAGELEDGER_ALWAYS_INLINE List& list_for(std::size_t size) noexcept {
    return lists_[class_of(size)];
  }

  // Fills half of an empty list from the allocator, or less if that has no more.
  void refill(std::size_t size) noexcept;
  // Gives half of a full list to the allocator.
  void spill(std::size_t size) noexcept;
  void flush() noexcept;
  // Forgets the blocks, whose lists a fork may have caught half written.
  void abandon() noexcept;

 private:
  void release_until_room(std::size_t size_class, std::size_t room) noexcept;

  std::array<List, size_class_count> lists_;
};

}  // namespace pageledger::nmt

// A base class that puts a type's `new` and `delete` under a tag.
#pragma once

#include <array>
#include <cstddef>
#include <new>

#include "pageledger/nmt/tag.h"
#include "pageledger/os/malloc.h"
#include "pageledger/os/sized_heap.h"

namespace pageledger::os {
namespace detail {

template <std::size_t Size>
struct TagName {
  // NOLINTNEXTLINE(google-explicit-constructor,modernize-avoid-c-arrays): made from a literal.
  constexpr TagName(const char (&literal)[Size]) noexcept {
    for (std::size_t i = 0; i < Size; ++i) text[i] = literal[i];
  }
  std::array<char, Size> text{};
};

}  // namespace detail

//   class Node : public os::Tagged<"Compiler"> { ... };
//
// It adds nothing to the type's size. Plain `new` throws std::bad_alloc on failure, and
// `new (std::nothrow)` returns null. std::make_shared bypasses a class's `new`: use
// std::allocate_shared with an os::Allocator.
template <detail::TagName Name>
class Tagged {
 public:
  static nmt::Tag memory_tag() noexcept {
    static const nmt::Tag tag = nmt::tag({Name.text.data(), Name.text.size() - 1});
    return tag;
  }

  // The blocks have headers because the `delete` that undoes a nothrow `new` is told no size.
  static void* operator new(std::size_t size) {
    return detail::or_bad_alloc(os::malloc(size, memory_tag()));
  }
  static void* operator new(std::size_t size, std::align_val_t alignment) {
    return detail::or_bad_alloc(operator new(size, alignment, std::nothrow));
  }
  static void* operator new(std::size_t size, const std::nothrow_t& /*unused*/) noexcept {
    return os::malloc(size, memory_tag());
  }
  static void* operator new(std::size_t size, std::align_val_t alignment,
                            const std::nothrow_t& /*unused*/) noexcept {
    return os::aligned_alloc(static_cast<std::size_t>(alignment), size, memory_tag());
  }
  static void* operator new(std::size_t /*size*/, void* place) noexcept { return place; }

  static void* operator new[](std::size_t size) { return operator new(size); }
  static void* operator new[](std::size_t size, std::align_val_t alignment) {
    return operator new(size, alignment);
  }
  static void* operator new[](std::size_t size, const std::nothrow_t& /*unused*/) noexcept {
    return operator new(size, std::nothrow);
  }
  static void* operator new[](std::size_t size, std::align_val_t alignment,
                              const std::nothrow_t& /*unused*/) noexcept {
    return operator new(size, alignment, std::nothrow);
  }
  static void* operator new[](std::size_t /*size*/, void* place) noexcept { return place; }

  // NOLINTBEGIN(readability-named-parameter)
  static void operator delete(void* block) noexcept { os::free(block); }
  static void operator delete(void* block, std::align_val_t) noexcept { os::free(block); }
  static void operator delete(void* block, const std::nothrow_t&) noexcept { os::free(block); }
  static void operator delete(void* block, std::align_val_t, const std::nothrow_t&) noexcept {
    os::free(block);
  }
  static void operator delete(void*, void*) noexcept {}

  static void operator delete[](void* block) noexcept { os::free(block); }
  static void operator delete[](void* block, std::align_val_t) noexcept { os::free(block); }
  static void operator delete[](void* block, const std::nothrow_t&) noexcept { os::free(block); }
  static void operator delete[](void* block, std::align_val_t, const std::nothrow_t&) noexcept {
    os::free(block);
  }
  static void operator delete[](void*, void*) noexcept {}
  // NOLINTEND(readability-named-parameter)
};

}  // namespace pageledger::os

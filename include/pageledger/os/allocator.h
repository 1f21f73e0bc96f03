// The tagged heap for standard containers. As the standard requires, a failure throws
// std::bad_alloc, which ends a program that is built without exceptions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <new>
#include <type_traits>

#include "pageledger/nmt/current_tag.h"
#include "pageledger/nmt/tag.h"
#include "pageledger/os/sized_heap.h"

namespace pageledger::os {

//   std::vector<int, os::Allocator<int>> numbers(os::Allocator<int>(nmt::tag("Parser")));
//
// The tag goes with the memory when a container is moved or swapped.
template <class T>
class Allocator {
 public:
  using value_type = T;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;

  Allocator() noexcept : tag_(nmt::current_tag()) {}
  explicit Allocator(nmt::Tag tag) noexcept : tag_(tag) {}
  template <class Other>
  // NOLINTNEXTLINE(google-explicit-constructor): containers rebind implicitly.
  Allocator(const Allocator<Other>& other) noexcept : tag_(other.tag()) {}

  [[nodiscard]] T* allocate(std::size_t count) {
    if constexpr (alignof(T) > alignof(std::max_align_t)) {
      return static_cast<T*>(
          detail::or_bad_alloc(os::allocate(bytes_for(count), std::align_val_t{alignof(T)}, tag_)));
    } else {
      return static_cast<T*>(detail::or_bad_alloc(os::allocate(bytes_for(count), tag_)));
    }
  }

  void deallocate(T* block, std::size_t count) noexcept {
    if constexpr (alignof(T) > alignof(std::max_align_t)) {
      os::deallocate(block, bytes_for(count), std::align_val_t{alignof(T)}, tag_);
    } else {
      os::deallocate(block, bytes_for(count), tag_);
    }
  }

  nmt::Tag tag() const noexcept { return tag_; }

  template <class Other>
  bool operator==(const Allocator<Other>& other) const noexcept {
    return tag_ == other.tag();
  }

 private:
  static constexpr std::size_t bytes_for(std::size_t count) noexcept {
    constexpr std::size_t each = sizeof(T);  // NOLINT(bugprone-sizeof-expression): T may point.
    return count > SIZE_MAX / each ? SIZE_MAX : count * each;
  }

  nmt::Tag tag_;
};

// For std::pmr containers. It is equal only to itself.
class MemoryResource final : public std::pmr::memory_resource {
 public:
  explicit MemoryResource(nmt::Tag tag) noexcept : tag_(tag) {}

  nmt::Tag tag() const noexcept { return tag_; }

 private:
  void* do_allocate(std::size_t size, std::size_t alignment) override {
    return detail::or_bad_alloc(os::allocate(size, std::align_val_t{alignment}, tag_));
  }
  void do_deallocate(void* block, std::size_t size, std::size_t alignment) override {
    os::deallocate(block, size, std::align_val_t{alignment}, tag_);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  nmt::Tag tag_;
};

}  // namespace pageledger::os

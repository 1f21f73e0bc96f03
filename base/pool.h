// The tracker's own allocator. It never calls the host's malloc.
#pragma once

#include <array>
#include <cstddef>

#include "base/check.h"
#include "base/range.h"

namespace pageledger::base {

// Free lists over the tracker's own pages. Its owner's lock guards it. Blocks align to 16 bytes,
// and to 64 when their size is a multiple of 64. They are not zeroed.
class Pool {
 public:
  // What one update of the deepest IntervalMap can need, and what a few can.
  static constexpr std::size_t one_update = std::size_t{6} << 10;
  static constexpr std::size_t several_updates = std::size_t{16} << 10;

  void* allocate(std::size_t size) noexcept;  // null when the system has no memory
  void free(void* block, std::size_t size) noexcept;

  // After a success, small blocks of `bytes` in all can be had without a system call.
  bool prepare(std::size_t bytes = several_updates) noexcept {
    return fresh_.size() >= bytes || grow();
  }

 private:
  struct FreeBlock {
    FreeBlock* next;
  };
  // Steps of 16 bytes up to 1 KiB, then powers of two up to 32 KiB.
  static constexpr std::size_t size_classes = 64 + 5;

  bool grow() noexcept;

  Range fresh_;
  std::array<FreeBlock*, size_classes> free_lists_{};
};

// Puts a container in a Pool. A container cannot take a null, so call Pool::prepare first.
template <class T>
struct PoolAllocator {
  using value_type = T;

  explicit PoolAllocator(Pool& source) noexcept : pool(&source) {}
  template <class Other>
  // NOLINTNEXTLINE(google-explicit-constructor): containers rebind implicitly.
  PoolAllocator(const PoolAllocator<Other>& other) noexcept : pool(other.pool) {}

  T* allocate(std::size_t count) noexcept {
    void* block = pool->allocate(count * sizeof(T));
    debug_check(block != nullptr, "a container grew past what its pool had prepared");
    return static_cast<T*>(block);
  }
  void deallocate(T* block, std::size_t count) noexcept { pool->free(block, count * sizeof(T)); }
  bool operator==(const PoolAllocator&) const noexcept = default;

  Pool* pool;
};

// A Pool for all threads, with a lock of its own.
void* own_allocate(std::size_t size) noexcept;
void own_free(void* block, std::size_t size) noexcept;

}  // namespace pageledger::base

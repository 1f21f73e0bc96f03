// Reads words of the calling thread's stack at addresses that may be garbage. It never faults.
#pragma once

#include <array>
#include <cstdint>

#include "base/compiler.h"
#include "base/range.h"

namespace pageledger::stacktrace {

// What is known of the stack that the thread was born with.
struct OwnStack {
  base::Range readable;      // up to the stack's top; it grows downwards with use
  std::uintptr_t floor = 0;  // a stack pointer below this is on some other stack
};

// In any other model, a thread's first use in a loaded library calls the host's malloc.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local OwnStack own_stack;

// Says whether the stack pointer is on the thread's own stack, and if so extends `readable` to it.
PAGELEDGER_COLD bool extend_own_stack(std::uintptr_t sp) noexcept;

inline constexpr std::size_t smallest_page = 4096;

PAGELEDGER_NO_SANITIZE inline std::uintptr_t load_stack_word(std::uintptr_t address) noexcept {
  return *reinterpret_cast<const volatile std::uintptr_t*>(base::pointer_to(address));
}

// Nothing tells where a fiber's stack ends, or when the memory after it is unmapped. So the kernel
// reads it, a window at a time.
class StackCopy {
 public:
  // 0 for an address that cannot be read.
  PAGELEDGER_COLD std::uintptr_t read(std::uintptr_t address) noexcept;

 private:
  base::Range window_;
  std::array<std::uintptr_t, 128> words_;
};

// A small value, so that it stays in registers.
class StackReader {
 public:
  // `sp` is the stack pointer of the function that reads. This one is for where it lies in
  // `own_stack.readable`, and makes a reader that never calls anything.
  PAGELEDGER_ALWAYS_INLINE explicit StackReader(std::uintptr_t sp) noexcept
      : sp_(sp), live_size_(own_stack.readable.end - sp) {}

  PAGELEDGER_ALWAYS_INLINE StackReader(std::uintptr_t sp, StackCopy& copy) noexcept : sp_(sp) {
    if (own_stack.readable.contains(sp) || extend_own_stack(sp)) [[likely]] {
      live_size_ = own_stack.readable.end - sp;
    } else {
      live_size_ = base::align_up(sp + 1, smallest_page) - sp;
      beyond_ = &copy;
    }
  }

  // 0 for an address that cannot be read, which is neither a return address nor a frame.
  PAGELEDGER_ALWAYS_INLINE std::uintptr_t read(std::uintptr_t address) const noexcept {
    if (!base::is_aligned(address, sizeof address)) [[unlikely]] {
      return 0;
    }
    if (holds(address)) [[likely]] {
      return load_stack_word(address);
    }
    return beyond_ == nullptr ? 0 : beyond_->read(address);
  }

  // The word at `address`, and the next.
  PAGELEDGER_ALWAYS_INLINE std::array<std::uintptr_t, 2> read_pair(
      std::uintptr_t address) const noexcept {
    const std::uintptr_t next = address + sizeof address;
    if (base::is_aligned(address, sizeof address) && address - sp_ < live_size_ - sizeof address)
        [[likely]] {
      return {load_stack_word(address), load_stack_word(next)};
    }
    if (beyond_ == nullptr) return {};
    return {read(address), read(next)};
  }

  // Whether the address is in the part of the stack that cannot go away while this function runs.
  bool holds(std::uintptr_t address) const noexcept { return address - sp_ < live_size_; }

 private:
  std::uintptr_t sp_;
  std::size_t live_size_ = 0;
  StackCopy* beyond_ = nullptr;  // null where all of the stack is known
};

}  // namespace pageledger::stacktrace

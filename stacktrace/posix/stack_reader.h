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

class StackReader {
 public:
  // `frame` is the stack pointer of the function that reads.
  explicit StackReader(std::uintptr_t frame) noexcept
      : on_own_stack_(own_stack.readable.contains(frame) || extend_own_stack(frame)),
        direct_{frame, on_own_stack_ ? own_stack.readable.end
                                     : base::align_up(frame + 1, smallest_page)} {}

  // Says whether the word could be read.
  PAGELEDGER_ALWAYS_INLINE bool read(std::uintptr_t address, std::uintptr_t& value) noexcept {
    if (!base::is_aligned(address, sizeof value)) return false;
    if (holds(address)) [[likely]] {
      value = load(address);
      return true;
    }
    if (on_own_stack_ || !(copied_.contains(address) || copy_from(address))) return false;
    value = copy_[(address - copied_.begin) / sizeof value];
    return true;
  }

  // Whether the address is known to lie in the stack's live part.
  bool holds(std::uintptr_t address) const noexcept {
    return address - direct_.begin < direct_.size();
  }

 private:
  static constexpr std::size_t smallest_page = 4096;

  PAGELEDGER_NO_SANITIZE static std::uintptr_t load(std::uintptr_t address) noexcept {
    return *reinterpret_cast<const volatile std::uintptr_t*>(base::pointer_to(address));
  }

  PAGELEDGER_NOINLINE static bool extend_own_stack(std::uintptr_t frame) noexcept;
  PAGELEDGER_NOINLINE bool copy_from(std::uintptr_t address) noexcept;

  bool on_own_stack_;
  base::Range direct_;  // cannot go away while this function runs
  // Nothing tells where a fiber's stack ends, or when the memory after it is unmapped. So the
  // kernel reads whatever lies past the current page.
  base::Range copied_;
  std::array<std::uintptr_t, 128> copy_;
};

}  // namespace pageledger::stacktrace

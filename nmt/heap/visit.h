// Keeps a fork from catching a thread inside the allocator or half way through a shared count.
// mimalloc has no fork handler: a child could wait for ever on a thread that it does not have.
#pragma once

#include <atomic>
#include <cstdint>

#include "nmt/heap/thread_state.h"

namespace pageledger::nmt {

extern constinit std::atomic<std::uint32_t> fork_gate;  // not 0 while a fork is under way

// Covers the slow path of a heap call. It counts as a lock that comes before all of LockId: never
// unwind or call the user during one. Visits nest.
class [[nodiscard]] Visit {
 public:
  PAGELEDGER_ALWAYS_INLINE explicit Visit(ThreadState* state) noexcept : state_(state) {
    if (state == nullptr) [[unlikely]] {
      enter_without_state();
      return;
    }
    outer_visits_ = state->visits.load(std::memory_order_relaxed);
    state->visits.store(outer_visits_ + 1, std::memory_order_relaxed);
    // The forking thread supplies the fence between that store and this load.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (fork_gate.load() != 0 && outer_visits_ == 0) [[unlikely]] {
      wait_out_fork(state->visits);
    }
  }
  PAGELEDGER_ALWAYS_INLINE ~Visit() {
    if (state_ == nullptr) [[unlikely]] {
      leave_without_state();
    } else {
      state_->visits.store(outer_visits_, std::memory_order_release);
    }
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;

 private:
  PAGELEDGER_COLD static void enter_without_state() noexcept;
  PAGELEDGER_COLD static void leave_without_state() noexcept;
  PAGELEDGER_COLD static void wait_out_fork(std::atomic<std::uint32_t>& visits) noexcept;

  ThreadState* state_;
  std::uint32_t outer_visits_ = 0;
};

// Returns once no other thread is on a visit. The calling thread can still make them.
void close_fork_gate() noexcept;
void open_fork_gate_in_parent() noexcept;
void open_fork_gate_in_child() noexcept;

}  // namespace pageledger::nmt

#include "nmt/heap/visit.h"

#include "base/process.h"
#include "base/system.h"
#include "nmt/heap/thread_context.h"

namespace pageledger::nmt {
namespace {

constinit std::atomic<std::uintptr_t> gate_keeper = 0;
constinit std::atomic<std::uint32_t> stateless_visits = 0;

void wait_for_open_gate() noexcept {
  const base::KeepLastError keep;
  while (fork_gate.load() != 0) base::wait_while_equal(fork_gate, 1);
  base::wake_one(fork_gate);  // each waiter wakes the next
}

void wait_for_zero(const std::atomic<std::uint32_t>& visits) noexcept {
  while (visits.load() != 0) base::yield_thread();
}

}  // namespace

constinit std::atomic<std::uint32_t> fork_gate = 0;

void Visit::wait_out_fork(std::atomic<std::uint32_t>& visits) noexcept {
  while (fork_gate.load() != 0 && gate_keeper.load() != base::thread_token()) {
    visits.fetch_sub(1);
    wait_for_open_gate();
    visits.fetch_add(1);
  }
}

void Visit::enter_without_state() noexcept {
  if (thread_context().visits == 0) {
    stateless_visits.fetch_add(1);
    wait_out_fork(stateless_visits);
  }
  change_thread_context([](ThreadContext& context) { ++context.visits; });
}

void Visit::leave_without_state() noexcept {
  if (thread_context().visits <= 1) {
    // No destructor may be left to run, and mimalloc would leak what it has set up for the thread.
    const base::KeepLastError keep;
    if (thread_context().exiting) base::allocator::finish_thread();
    stateless_visits.fetch_sub(1);
  }
  change_thread_context([](ThreadContext& context) { --context.visits; });
}

void close_fork_gate() noexcept {
  while (fork_gate.exchange(1) != 0) wait_for_open_gate();
  gate_keeper.store(base::thread_token());
  // A thread that is not counted here takes its state later, and then sees the gate.
  bool fenced = false;
  for (ThreadState* state = first_state(); state != nullptr; state = state->next) {
    if (state == existing_state() || !state->in_use.load()) continue;
    if (!fenced) base::fence_all_threads();
    fenced = true;
    wait_for_zero(state->visits);
  }
  // A signal handler that forks may have interrupted this thread's own visit.
  if (thread_context().visits == 0) wait_for_zero(stateless_visits);
}

void open_fork_gate_in_parent() noexcept {
  const base::KeepLastError keep;
  gate_keeper.store(0);
  fork_gate.store(0);
  base::wake_one(fork_gate);
}

void open_fork_gate_in_child() noexcept {
  stateless_visits.store(thread_context().visits == 0 ? 0 : 1);
  gate_keeper.store(0);
  fork_gate.store(0);
}

}  // namespace pageledger::nmt

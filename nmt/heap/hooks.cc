#include "nmt/heap/hooks.h"

#include "base/allocator/allocator.h"
#include "nmt/heap/poisson.h"
#include "nmt/heap/side_table.h"
#include "nmt/heap/thread_state.h"
#include "nmt/heap/visit.h"

namespace pageledger::nmt {

void load_heap() noexcept {
  // First, so that an exiting thread empties its cache before mimalloc's own destructor runs.
  watch_thread_exits();
  base::allocator::load();
}

void pause_heap_for_fork() noexcept { close_fork_gate(); }

void resume_heap_in_parent() noexcept { open_fork_gate_in_parent(); }

void resume_heap_in_child() noexcept {
  open_fork_gate_in_child();
  unlock_side_table();
  retire_other_states();
  // Otherwise all the workers of a server that forks would sample the same allocations.
  if (ThreadState* state = existing_state()) {
    state->random = fresh_seed();
    state->gate.mark_stale();
  }
}

}  // namespace pageledger::nmt

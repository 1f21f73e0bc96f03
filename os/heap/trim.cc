#include "base/process.h"
#include "base/system.h"
#include "nmt/heap/thread_state.h"
#include "nmt/heap/visit.h"
#include "pageledger/os/malloc.h"

namespace pageledger::os {

std::uint64_t trim() noexcept {
  const base::KeepLastError keep;
  const std::uint64_t before = base::resident_bytes();
  // That has each thread empty its cache: this one now, the others at their next allocation.
  nmt::announce_settings();
  const nmt::Visit visit(nmt::state_for_heap_call());
  base::allocator::give_back_free_memory();
  return before - std::min(before, base::resident_bytes());
}

}  // namespace pageledger::os

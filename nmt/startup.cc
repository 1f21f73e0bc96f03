#include "nmt/startup.h"

#include <atomic>

#include "base/lock.h"
#include "base/system.h"

namespace pageledger::nmt {
namespace {

constinit std::atomic<bool> started = false;
constinit std::atomic<std::uintptr_t> starting_thread = 0;

PAGELEDGER_COLD void start_tracker() noexcept {
  if (starting_thread.load(std::memory_order_relaxed) == base::thread_token()) return;
  const base::KeepLastError keep;
  const base::Hold hold(base::LockId::startup);
  if (started.load(std::memory_order_relaxed)) return;
  starting_thread.store(base::thread_token(), std::memory_order_relaxed);
  base::on_fork(base::lock_all_for_fork, base::unlock_all_after_fork, base::unlock_all_after_fork);
  started.store(true, std::memory_order_release);
}

}  // namespace

void ensure_started() noexcept {
  if (!started.load(std::memory_order_acquire)) start_tracker();
}

}  // namespace pageledger::nmt

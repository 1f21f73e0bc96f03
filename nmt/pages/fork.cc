#include "nmt/pages/fork.h"

#include "nmt/pages/changes.h"
#include "nmt/pages/guards.h"

namespace pageledger::nmt {
namespace {

constinit ForkHook forget_thread_stacks = nullptr;

}  // namespace

void resume_pages_in_child() noexcept {
  forget_watches_after_fork();
  forget_guard_readers_after_fork();
  if (forget_thread_stacks != nullptr) forget_thread_stacks();
}

void set_thread_stack_fork_hook(ForkHook forget) noexcept { forget_thread_stacks = forget; }

}  // namespace pageledger::nmt

// What the page tracker must forget in the child of a fork.
#pragma once

namespace pageledger::nmt {

// From the fork handler, with no lock held.
void resume_pages_in_child() noexcept;

// Has that call `forget` too. With the page lock held.
using ForkHook = void (*)() noexcept;
void set_thread_stack_fork_hook(ForkHook forget) noexcept;

}  // namespace pageledger::nmt

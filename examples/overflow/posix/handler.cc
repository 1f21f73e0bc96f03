#include "handler.h"

#include <pageledger/os/stack.h>
#include <unistd.h>

#include <csignal>
#include <string_view>

namespace {

namespace os = pageledger::os;

struct sigaction earlier_action;

void on_fault(int signal, siginfo_t* fault, void* /*context*/) {
  const auto guard = os::find_guard(fault->si_addr);
  if (!guard) {
    sigaction(signal, &earlier_action, nullptr);  // which gets the fault when it happens again
    return;
  }
  for (const std::string_view text : overflow_message(guard->tag.name())) {
    if (write(STDERR_FILENO, text.data(), text.size()) < 0) break;
  }
  _exit(overflow_exit_code);
}

}  // namespace

bool name_stack_overflows() {
  // The handler cannot run on the stack that is full.
  auto stack = os::allocate_stack(128 << 10, pageledger::nmt::tag("Signal stack"));
  if (!stack) return false;
  stack_t alternate = {};
  alternate.ss_sp = stack->bounds().low;
  alternate.ss_size = stack->bounds().size();
  if (sigaltstack(&alternate, nullptr) != 0) return false;
  stack->pages().detach();

  struct sigaction action = {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  return sigaction(SIGSEGV, &action, &earlier_action) == 0;
}

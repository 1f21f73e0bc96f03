#include "stacktrace/native.h"

#include "base/range.h"
#include "stacktrace/posix/machine.h"
#include "stacktrace/posix/stack_reader.h"

namespace pageledger::stacktrace {

bool has_unwinder(Unwinder /*unwinder*/) noexcept { return true; }
void load_unwinder() noexcept {}
void after_fork_in_child() noexcept {}

std::size_t walk_native(Unwinder /*unwinder*/, Caller caller, std::span<Frame> frames) noexcept {
  StackReader stack(base::address_of(PAGELEDGER_FRAME_ADDRESS()));
  frames[0] = base::address_of(caller.pc);
  std::size_t count = 1;
  for (std::uintptr_t fp = base::address_of(caller.frame); count < frames.size();) {
    const auto next = stack.read(fp);
    const auto pc = stack.read(fp + return_address_offset);
    if (!next || !pc || !may_be_code(*pc)) break;
    frames[count++] = *pc;
    if (*next <= fp) break;
    fp = *next;
  }
  return count;
}

}  // namespace pageledger::stacktrace

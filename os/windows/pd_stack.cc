#include "os/pd.h"
#include "os/windows/system_calls.h"

namespace pageledger::os {

Result<ThreadStack> pd_thread_stack() noexcept {
  ULONG_PTR low = 0;
  ULONG_PTR high = 0;
  GetCurrentThreadStackLimits(&low, &high);
  ULONG guarantee = 0;
  SetThreadStackGuarantee(&guarantee);  // with 0 it only asks
  // The system keeps the lowest pages for raising a stack overflow and for handling it.
  const std::size_t page = pd_geometry().page_size;
  const std::uintptr_t usable = low + 4 * page + base::align_up(guarantee, page);
  return ThreadStack{{usable, high}, {low, usable}};
}

// A stack is committed down to its limit, with a PAGE_GUARD page below that moves down when it is
// touched, over whatever is there. So this moves it past the range first.
Status pd_grow_stack(Range range) noexcept {
  auto* thread = reinterpret_cast<NT_TIB*>(NtCurrentTeb());
  const std::uintptr_t limit = base::address_of(thread->StackLimit);
  if (limit <= range.begin) return {};
  const std::size_t page = pd_geometry().page_size;
  if (VirtualAlloc(range.pointer() - page, page, MEM_COMMIT, PAGE_READWRITE | PAGE_GUARD) ==
      nullptr) {
    return windows::memory_error("the thread's stack cannot grow that far");
  }
  if (Status grown = pd_commit({range.begin, limit}, Access::read_write); !grown) return grown;
  thread->StackLimit = range.pointer();
  return {};
}

}  // namespace pageledger::os

#include <windows.h>

#include <process.h>

#include "base/range.h"
#include "os/control/pd.h"

namespace pageledger::os::control {
namespace {

unsigned __stdcall run_task(void* task) {
  static_cast<Task*>(task)->run();
  return 0;
}

}  // namespace

Result<Thread> pd_start_thread(Task& task) noexcept {
  const std::uintptr_t thread = _beginthreadex(nullptr, 0, run_task, &task, 0, nullptr);
  if (thread == 0) {
    return Error{Errc::out_of_memory, static_cast<int>(GetLastError()),
                 "cannot start the control endpoint's thread"};
  }
  return Thread{thread};
}

void pd_join_thread(Thread thread, std::chrono::seconds timeout) noexcept {
  HANDLE handle = base::pointer_to(static_cast<std::uintptr_t>(thread));
  WaitForSingleObject(handle, static_cast<DWORD>(std::chrono::milliseconds(timeout).count()));
  CloseHandle(handle);
}

}  // namespace pageledger::os::control

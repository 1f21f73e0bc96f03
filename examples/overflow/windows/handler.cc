#include "handler.h"

#include <pageledger/os/stack.h>
#include <windows.h>

#include <string_view>

namespace {

LONG CALLBACK on_exception(EXCEPTION_POINTERS* exception) {
  // The end of a thread's stack raises the first of these, and a guard of the library's the second.
  const EXCEPTION_RECORD& record = *exception->ExceptionRecord;
  if (record.ExceptionCode != EXCEPTION_STACK_OVERFLOW &&
      record.ExceptionCode != EXCEPTION_ACCESS_VIOLATION) {
    return EXCEPTION_CONTINUE_SEARCH;
  }
  const auto guard =
      pageledger::os::find_guard(reinterpret_cast<const void*>(record.ExceptionInformation[1]));
  if (!guard) return EXCEPTION_CONTINUE_SEARCH;
  for (const std::string_view text : overflow_message(guard->tag.name())) {
    DWORD written = 0;
    WriteFile(GetStdHandle(STD_ERROR_HANDLE), text.data(), static_cast<DWORD>(text.size()),
              &written, nullptr);
  }
  TerminateProcess(GetCurrentProcess(), overflow_exit_code);
  return EXCEPTION_CONTINUE_SEARCH;
}

}  // namespace

bool name_stack_overflows() {
  // The handler runs on the stack that is full, in room that the system keeps back for it.
  ULONG room = 64 << 10;
  return SetThreadStackGuarantee(&room) && AddVectoredExceptionHandler(1, on_exception) != nullptr;
}

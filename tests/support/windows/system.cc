#include "tests/support/system.h"

#include <windows.h>
// It needs the one above.
#include <psapi.h>

#include <cerrno>
#include <system_error>

#include "base/range.h"

namespace pageledger::test {
namespace {

struct FaultTrap {
  CONTEXT exit;
  std::optional<Fault> fault;
};

thread_local FaultTrap* armed_trap = nullptr;

LONG CALLBACK on_fault(EXCEPTION_POINTERS* exception) {
  const EXCEPTION_RECORD& record = *exception->ExceptionRecord;
  if (record.ExceptionCode != EXCEPTION_ACCESS_VIOLATION || armed_trap == nullptr) {
    return EXCEPTION_CONTINUE_SEARCH;
  }
  const void* address = base::pointer_to(record.ExceptionInformation[1]);
  armed_trap->fault = Fault{address, os::find_guard(address)};
  *exception->ContextRecord = armed_trap->exit;
  return EXCEPTION_CONTINUE_EXECUTION;
}

[[noreturn]] void throw_last_error(const char* call) {
  throw std::system_error(static_cast<int>(GetLastError()), std::system_category(), call);
}

}  // namespace

std::optional<Fault> catch_fault(void (*action)(void*), void* argument) {
  static const void* const handler = AddVectoredExceptionHandler(1, on_fault);
  if (handler == nullptr) throw_last_error("AddVectoredExceptionHandler");
  FaultTrap trap{};
  armed_trap = &trap;
  RtlCaptureContext(&trap.exit);  // returns a second time after a fault
  if (!armed_trap->fault) action(argument);
  return std::exchange(armed_trap, nullptr)->fault;
}

bool kernel_holds(const void* address) {
  MEMORY_BASIC_INFORMATION region;
  return VirtualQuery(address, &region, sizeof region) != 0 && region.State != MEM_FREE;
}

bool is_resident(const void* page) {
  PSAPI_WORKING_SET_EX_INFORMATION state = {};
  state.VirtualAddress = const_cast<void*>(page);
  return K32QueryWorkingSetEx(GetCurrentProcess(), &state, sizeof state) != 0 &&
         state.VirtualAttributes.Valid != 0;
}

bool is_emulated() { return false; }
bool is_emulators_mistake(const os::Mismatch& /*mismatch*/) { return false; }

std::byte* map_foreign(std::size_t size) {
  void* address = VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (address == nullptr) throw_last_error("VirtualAlloc");
  return static_cast<std::byte*>(address);
}

void unmap_foreign(std::byte* address, std::size_t /*size*/) {
  VirtualFree(address, 0, MEM_RELEASE);
}

void set_last_error(int value) {
  errno = value;
  SetLastError(static_cast<DWORD>(value));
}

bool last_error_is(int value) {
  return GetLastError() == static_cast<DWORD>(value) && errno == value;
}

std::size_t count_open_handles() {
  // Wine's GetProcessHandleCount always says 0, so ask after each handle. They are multiples of 4.
  std::size_t count = 0;
  for (std::uintptr_t value = 4; value < 4096; value += 4) {
    DWORD flags = 0;
    if (GetHandleInformation(base::pointer_to(value), &flags) != 0) ++count;
  }
  return count;
}

OpenFile::OpenFile(const std::filesystem::path& path, bool for_writing)
    : handle_(CreateFileW(path.c_str(), GENERIC_READ | (for_writing ? GENERIC_WRITE : 0),
                          FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr, OPEN_EXISTING,
                          FILE_FLAG_BACKUP_SEMANTICS, nullptr)) {
  if (handle_ == INVALID_HANDLE_VALUE) throw_last_error("CreateFileW");
}

OpenFile::~OpenFile() { CloseHandle(handle_); }

}  // namespace pageledger::test

// Watches for any use of errno in the program's TLS callbacks, which run after the C runtime has
// let go of the thread. It takes the place of the runtime's `_errno` in the import table.
#include "tests/guest/windows/late_errno.h"

#include <windows.h>

#include <atomic>

#include "os/os.h"
#include "tests/guest/guest.h"

#ifdef __MINGW32__

extern "C" int* (*__imp__errno)();

namespace guest {
namespace {

int* (*real_errno)() = nullptr;
std::atomic<DWORD> exiting_thread = 0;
std::atomic<bool> detaching = false;
std::atomic<int> late_uses = 0;

bool is_watched_exit(DWORD reason) {
  return reason == DLL_THREAD_DETACH && GetCurrentThreadId() == exiting_thread;
}

int* counting_errno() {
  if (detaching && GetCurrentThreadId() == exiting_thread) ++late_uses;
  return real_errno();
}

void NTAPI first_callback(void* /*module*/, DWORD reason, void* /*reserved*/) {
  if (is_watched_exit(reason)) detaching = true;
}

void NTAPI last_callback(void* /*module*/, DWORD reason, void* /*reserved*/) {
  if (!is_watched_exit(reason)) return;
  const nmt::Tag tag = nmt::tag("Late");
  os::free(os::malloc(100, tag));
  const os::Result<std::byte*> pages = os::reserve(os::allocation_granularity(), tag);
  GUEST_CHECK(pages && os::release(*pages, os::allocation_granularity()));
}

[[gnu::section(".CRT$XLAA"), gnu::used]] const PIMAGE_TLS_CALLBACK first_entry = first_callback;
[[gnu::section(".CRT$XLY"), gnu::used]] const PIMAGE_TLS_CALLBACK last_entry = last_callback;

DWORD WINAPI use_library(void* /*argument*/) {
  exiting_thread = GetCurrentThreadId();
  use_pages_and_heap(nmt::tag("Early"));
  return 0;
}

}  // namespace

void errno_is_left_once_it_is_gone() {
  DWORD access = 0;
  GUEST_CHECK(VirtualProtect(&__imp__errno, sizeof __imp__errno, PAGE_READWRITE, &access) != 0);
  real_errno = __imp__errno;
  __imp__errno = counting_errno;
  HANDLE thread = CreateThread(nullptr, 0, use_library, nullptr, 0, nullptr);
  GUEST_CHECK(WaitForSingleObject(thread, INFINITE) == WAIT_OBJECT_0);
  GUEST_CHECK(nmt::usage(nmt::tag("Late")).peak_heap_bytes == 100);
  GUEST_CHECK(late_uses == 0);
}

}  // namespace guest

#else

void guest::errno_is_left_once_it_is_gone() { skip("it needs MinGW's import table"); }

#endif

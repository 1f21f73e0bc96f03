// Checks that malloc, new and the exception unwinder are still the system's.
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <string_view>

#ifndef GUEST_PLUGIN
extern "C" void guest_use_library();
#endif

namespace {

void expect(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "failed: %s\n", what);
  std::_Exit(1);
}

void use_library() {
#ifdef GUEST_PLUGIN
  // The worst case: whatever the plugin links becomes visible to all.
  void* plugin = dlopen(GUEST_PLUGIN, RTLD_NOW | RTLD_GLOBAL);
  expect(plugin != nullptr, GUEST_PLUGIN);
  reinterpret_cast<void (*)()>(dlsym(plugin, "guest_use_library"))();
#else
  guest_use_library();
#endif
}

void expect_owner(std::string_view library, std::initializer_list<const char*> symbols) {
  for (const char* symbol : symbols) {
    Dl_info owner{};
    expect(dladdr(dlsym(RTLD_DEFAULT, symbol), &owner) != 0, symbol);
    expect(std::string_view(owner.dli_fname).find(library) != std::string_view::npos, symbol);
  }
}

void expect_blocks_from_libc() {
  constexpr std::size_t size = 50'000;
  const std::size_t before = mallinfo2().uordblks;
  void* volatile block = std::malloc(size);
  char* volatile array = new char[size];
  expect(mallinfo2().uordblks >= before + 2 * size, "malloc and new use libc's heap");
  delete[] array;
  std::free(block);
}

// Its clean-up is a destructor where there are exceptions, and a longjmp where there are none.
void* exit_from_thread(void* cleaned_up) {
  pthread_cleanup_push([](void* flag) { *static_cast<bool*>(flag) = true; }, cleaned_up);
  use_library();
  pthread_exit(cleaned_up);
  pthread_cleanup_pop(0);
}

void expect_unwinding() {
  bool cleaned_up = false;
  pthread_t thread = 0;
  void* result = nullptr;
  pthread_create(&thread, nullptr, exit_from_thread, &cleaned_up);
  pthread_join(thread, &result);
  expect(cleaned_up && result == &cleaned_up, "pthread_exit runs the clean-up");
#ifdef __cpp_exceptions
  int caught = 0;
  try {
    throw 42;
  } catch (int thrown) {
    caught = thrown;
  }
  expect(caught == 42, "an exception is caught");
#endif
}

}  // namespace

int main() {
  use_library();
  expect_owner("/libc.so", {"malloc", "calloc", "realloc", "free", "posix_memalign", "backtrace"});
  expect_owner("/libstdc++.so", {"_Znwm", "_Znam", "_ZdlPv", "_ZdlPvm", "__cxa_throw"});
  expect_owner("/libgcc_s.so",
               {"_Unwind_RaiseException", "_Unwind_Resume", "_Unwind_ForcedUnwind"});
  expect(dlsym(RTLD_DEFAULT, "unw_backtrace") == nullptr, "libunwind is out of sight");
  expect_blocks_from_libc();
  expect_unwinding();
}

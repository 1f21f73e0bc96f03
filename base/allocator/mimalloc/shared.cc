// The system's mimalloc. It is loaded privately: linked in the usual way, it would replace the
// host's malloc and new.
#include <dlfcn.h>

#include "base/allocator/calls.h"
#include "base/system.h"

namespace pageledger::base::allocator {
namespace {

constinit Calls shared_calls{};

template <class Function>
bool find_call(void* library, const char* name, Function& function) noexcept {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

bool find_version_2_calls(void* library, Version2Calls& calls) noexcept {
  constexpr int mimalloc_3 = 300;
  int (*version)() = nullptr;
  calls = {};
  if (!find_call(library, "mi_version", version)) return false;
  return version() >= mimalloc_3 ||
         (find_call(library, "mi_heap_new", calls.heap_new) &&
          find_call(library, "mi_heap_get_backing", calls.heap_get_backing) &&
          find_call(library, "mi_heap_collect", calls.heap_collect) &&
          find_call(library, "mi_heap_delete", calls.heap_delete) &&
          find_call(library, "mi_thread_done", calls.thread_done));
}

bool find_calls(void* library) noexcept {
  return find_call(library, "mi_malloc", shared_calls.malloc) &&
         find_call(library, "mi_zalloc", shared_calls.zalloc) &&
         find_call(library, "mi_malloc_aligned", shared_calls.malloc_aligned) &&
         find_call(library, "mi_zalloc_aligned", shared_calls.zalloc_aligned) &&
         find_call(library, "mi_free", shared_calls.free) &&
         find_call(library, "mi_usable_size", shared_calls.usable_size) &&
         find_call(library, "mi_collect", shared_calls.collect) &&
         find_call(library, "mi_thread_init", shared_calls.thread_init) &&
         find_version_2_calls(library, shared_calls.version_2);
}

bool open_and_find_calls(const char* file) noexcept {
  void* library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  return library != nullptr && find_calls(library);
}

}  // namespace

constinit std::atomic<const Calls*> mimalloc_calls = nullptr;

void load_mimalloc() noexcept {
  // A mimalloc that the host exports is the one to use, since a second copy's calls to itself would
  // bind to it.
  if (find_calls(RTLD_DEFAULT) || open_and_find_calls(PAGELEDGER_MIMALLOC_SONAME) ||
      open_and_find_calls(PAGELEDGER_MIMALLOC_PATH)) {
    mimalloc_calls.store(&shared_calls, std::memory_order_release);
  } else {
    write_to_stderr("pageledger: cannot load " PAGELEDGER_MIMALLOC_SONAME
                    ", so the tagged heap is slow and holds at most 256 MiB; install mimalloc\n");
  }
  dlerror();  // the host must not find an error of ours
}

}  // namespace pageledger::base::allocator

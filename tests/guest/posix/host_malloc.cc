// The host's own malloc. libc and libstdc++ call it too, so it also stands for `new`.
#include <malloc.h>
#include <pthread.h>

#include <cerrno>
#include <cstdlib>

#include "base/compiler.h"
#include "os/os.h"
#include "tests/guest/guest.h"

namespace guest {
namespace {

constinit thread_local bool malloc_is_watched = false;

}  // namespace

NoHostMalloc::NoHostMalloc() {
  if (PAGELEDGER_ASAN || PAGELEDGER_TSAN) skip("malloc is the sanitizer's, for the library too");
  malloc_is_watched = true;
}

NoHostMalloc::~NoHostMalloc() { malloc_is_watched = false; }

}  // namespace guest

#if !PAGELEDGER_ASAN && !PAGELEDGER_TSAN

namespace guest {
namespace {

// For a key past the first 32, pthread_setspecific calls calloc once in each thread.
bool use_up_cheap_thread_keys() {
  for (pthread_key_t key = 0; key < 32;) GUEST_CHECK(pthread_key_create(&key, nullptr) == 0);
  return true;
}

// Whether the block is the library's to handle, and not libc's.
bool enter_host_malloc() {
  if (malloc_is_watched) {
    malloc_is_watched = false;
    fail("the host's malloc was called", __FILE__, __LINE__);
  }
  static const bool built_on_library =
      scenario_is("HostMallocCanBeBuiltOnIt") ||
      (scenario_is("LibcMayReenterThroughHostMalloc") && use_up_cheap_thread_keys());
  return built_on_library;
}

nmt::Tag host_tag() { return nmt::tag("Host"); }

}  // namespace
}  // namespace guest

extern "C" {

void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);
void __libc_free(void*);

void* malloc(std::size_t size) noexcept {
  return guest::enter_host_malloc() ? os::malloc(size, guest::host_tag()) : __libc_malloc(size);
}

void* calloc(std::size_t count, std::size_t size) noexcept {
  return guest::enter_host_malloc() ? os::calloc(count, size, guest::host_tag())
                                    : __libc_calloc(count, size);
}

void* realloc(void* block, std::size_t size) noexcept {
  return guest::enter_host_malloc() ? os::realloc(block, size, guest::host_tag())
                                    : __libc_realloc(block, size);
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  return guest::enter_host_malloc() ? os::aligned_alloc(alignment, size, guest::host_tag())
                                    : __libc_memalign(alignment, size);
}

void* memalign(std::size_t alignment, std::size_t size) noexcept {
  return aligned_alloc(alignment, size);
}

int posix_memalign(void** block, std::size_t alignment, std::size_t size) noexcept {
  *block = aligned_alloc(alignment, size);
  return *block != nullptr ? 0 : ENOMEM;
}

void free(void* block) noexcept {
  guest::enter_host_malloc() ? os::free(block) : __libc_free(block);
}

}  // extern "C"

#endif

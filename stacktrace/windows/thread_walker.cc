#include <windows.h>

#include <atomic>
#include <bit>

#include "stacktrace/native.h"

namespace pageledger::stacktrace {
namespace {

// A word for each thread. MinGW's thread_local would call the host's malloc.
class ThreadWord {
 public:
  void* get() const noexcept {
    const DWORD index = index_.load();
    return index == TLS_OUT_OF_INDEXES ? nullptr : TlsGetValue(index);
  }

  void set(void* value) noexcept {
    DWORD index = index_.load();
    if (index == TLS_OUT_OF_INDEXES) {
      const DWORD made = TlsAlloc();
      if (!index_.compare_exchange_strong(index, made)) TlsFree(made);
    }
    TlsSetValue(index_.load(), value);
  }

 private:
  std::atomic<DWORD> index_ = TLS_OUT_OF_INDEXES;
};

constinit ThreadWord thread_walk, thread_context, thread_walking;

}  // namespace

ThreadWalker load_thread_walker() noexcept {
  const DWORD last_error = GetLastError();  // TlsGetValue clears it
  const ThreadWalker walker{
      {std::bit_cast<decltype(nmt::StackWalker::walk)>(thread_walk.get()), thread_context.get()},
      thread_walking.get() != nullptr};
  SetLastError(last_error);
  return walker;
}

void store_thread_walker(const ThreadWalker& walker) noexcept {
  const DWORD last_error = GetLastError();
  thread_walking.set(walker.walking ? &thread_walking : nullptr);
  thread_context.set(walker.own.context);
  thread_walk.set(std::bit_cast<void*>(walker.own.walk));
  SetLastError(last_error);
}

}  // namespace pageledger::stacktrace

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "os/pd.h"

namespace pageledger::os {

Result<ThreadStack> pd_thread_stack() noexcept {
  pthread_attr_t attributes;
  if (const int native = pthread_getattr_np(pthread_self(), &attributes); native != 0) {
    return Error{native == ENOMEM ? Errc::out_of_memory : Errc::io, native,
                 "libc cannot tell where this thread's stack is"};
  }
  void* low = nullptr;
  std::size_t size = 0;
  std::size_t guard_size = 0;
  pthread_attr_getstack(&attributes, &low, &size);
  pthread_attr_getguardsize(&attributes, &guard_size);
  pthread_attr_destroy(&attributes);

  const std::size_t page = pd_geometry().page_size;
  const Range bytes = Range::sized(low, size);
  const Range usable{base::align_up(bytes.begin, page), base::align_down(bytes.end, page)};
  // The main thread has no guard pages, but the kernel keeps a larger gap than this below it.
  if (guard_size == 0 && syscall(SYS_gettid) == getpid()) guard_size = 16 * page;
  guard_size = std::min(base::align_up(guard_size, page), usable.begin);
  return ThreadStack{usable, {usable.begin - guard_size, usable.begin}};
}

// The main thread's stack is mapped only as far down as it has been touched. The kernel does the
// touching here, by writing the signal mask, so that a refusal is an error and not a signal.
Status pd_grow_stack(Range range) noexcept {
  constexpr std::size_t mask_size = 8;
  if (syscall(SYS_rt_sigprocmask, SIG_BLOCK, nullptr, range.begin, mask_size) == 0) return {};
  return Error{Errc::out_of_memory, errno, "the thread's stack cannot grow that far"};
}

}  // namespace pageledger::os

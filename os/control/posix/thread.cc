#include <pthread.h>

#include <csignal>
#include <ctime>

#include "os/control/pd.h"

namespace pageledger::os::control {

Result<Thread> pd_start_thread(Task& task) noexcept {
  // A thread inherits its mask, so there is no moment at which it could take a signal. Faults stay
  // open: blocked, they would end the process without the host's crash handler.
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
    sigdelset(&blocked, fault);
  }
  sigset_t before;
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  pthread_t thread{};
  const auto run = [](void* argument) -> void* {
    pthread_setname_np(pthread_self(), "pageledger");
    static_cast<Task*>(argument)->run();
    return nullptr;
  };
  const int problem = pthread_create(&thread, nullptr, run, &task);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (problem != 0) {
    return Error{Errc::out_of_memory, problem, "cannot start the control endpoint's thread"};
  }
  return Thread{thread};
}

void pd_join_thread(Thread thread, std::chrono::seconds timeout) noexcept {
  const auto handle = static_cast<pthread_t>(thread);
  timespec deadline{};
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += timeout.count();
  if (pthread_timedjoin_np(handle, nullptr, &deadline) != 0) pthread_detach(handle);
}

}  // namespace pageledger::os::control

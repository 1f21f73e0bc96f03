#include <pthread.h>

#include <climits>

#include "base/compiler.h"
#include "tests/guest/guest.h"

namespace guest {

void at_end_of_thread(void (*function)()) {
  // The sanitizers take the very last round for themselves. TSan cannot even run the library's own
  // destructor there, which follows one round after a call.
  constexpr int rounds = PTHREAD_DESTRUCTOR_ITERATIONS - (PAGELEDGER_TSAN ? 2 : PAGELEDGER_ASAN);
  static constinit thread_local int rounds_left = rounds;
  static thread_local void (*last_function)() = nullptr;
  // Made after the library's keys, so in each round its destructor runs after theirs.
  static const pthread_key_t key = [] {
    const auto on_exit = [](void* value) {
      if (--rounds_left == 0) return last_function();
      pthread_setspecific(key, value);
    };
    pthread_key_t made = 0;
    GUEST_CHECK(pthread_key_create(&made, on_exit) == 0);
    return made;
  }();
  last_function = function;
  pthread_setspecific(key, &rounds_left);
}

}  // namespace guest

// A pointer for each thread, with a call when the thread exits.
#pragma once

#include <cstdint>

namespace pageledger::base {

// A pthread key or an FLS slot. thread_local objects will not do: registering their destructors
// calls the host's malloc, and MinGW runs them on freed storage.
class ThreadKey {
 public:
  using OnExit = void (*)(void* value);

  // Call it once, at start-up: glibc allocates for the values of all keys but the first 32.
  // `on_exit` runs on each exiting thread whose value is not null.
  bool create(OnExit on_exit) noexcept;

  void* get() const noexcept;
  bool set(void* value) const noexcept;

 private:
  std::uint32_t key_ = 0;
  bool created_ = false;
};

}  // namespace pageledger::base

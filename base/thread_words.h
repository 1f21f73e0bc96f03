// A few words for each thread, for paths on which a ThreadKey is too slow. They start as 0, last
// through all of the thread's destructors, and never call the host's malloc.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace pageledger::base {

enum class ThreadWord : std::uint8_t {
  heap_fast_path,
  heap_state,
  context,
  walker,
  walker_context,
  walking,
  detached,  // on Windows: the loader has begun to tell of the thread's exit
  count,
};
inline constexpr auto thread_word_count = static_cast<std::size_t>(ThreadWord::count);

#ifdef _WIN32

std::uintptr_t thread_word(ThreadWord word) noexcept;
// False, with no change, if the system has no slot for it.
bool set_thread_word(ThreadWord word, std::uintptr_t value) noexcept;

#else

// In any other model, a thread's first use in a loaded library calls the host's malloc.
[[gnu::tls_model(
    "initial-exec")]] extern constinit thread_local std::array<std::uintptr_t, thread_word_count>
    thread_words;

inline std::uintptr_t thread_word(ThreadWord word) noexcept {
  return thread_words[static_cast<std::size_t>(word)];
}

inline bool set_thread_word(ThreadWord word, std::uintptr_t value) noexcept {
  thread_words[static_cast<std::size_t>(word)] = value;
  return true;
}

#endif

// Names the one function that exiting threads call. The earlier it is named, the earlier it runs
// among a thread's destructors. Threads call it, not fibers, and only after `arm_thread_exit`.
void set_thread_exit(void (*on_exit)()) noexcept;
void arm_thread_exit() noexcept;  // may call the host's malloc

}  // namespace pageledger::base

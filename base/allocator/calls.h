// An allocator as a table of functions, which have the shapes of mimalloc's.
#pragma once

#include <atomic>
#include <cstddef>

namespace pageledger::base::allocator {

// All null from mimalloc 3 on. That needs no help to purge, and after mi_thread_done its own
// destructor for the thread would run on freed memory.
struct Version2Calls {
  void* (*heap_new)() = nullptr;
  void* (*heap_get_backing)() = nullptr;
  void (*heap_collect)(void* heap, bool force) = nullptr;
  void (*heap_delete)(void* heap) = nullptr;
  void (*thread_done)() = nullptr;
};

struct Calls {
  void* (*malloc)(std::size_t size);
  void* (*zalloc)(std::size_t size);
  void* (*malloc_aligned)(std::size_t size, std::size_t alignment);
  void* (*zalloc_aligned)(std::size_t size, std::size_t alignment);
  void (*free)(void* block);
  std::size_t (*usable_size)(const void* block);
  void (*collect)(bool force);
  void (*thread_init)();
  Version2Calls version_2 = {};
};

// One file of the folder mimalloc/ defines these two; CMake picks it. The table is null until
// mimalloc can be called.
extern constinit std::atomic<const Calls*> mimalloc_calls;
void load_mimalloc() noexcept;

extern const Calls sanitizer_calls;  // where PAGELEDGER_SANITIZER_HEAP is set

}  // namespace pageledger::base::allocator

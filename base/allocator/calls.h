// An allocator as a table of functions, which have the shapes of mimalloc's.
#pragma once

#include <atomic>
#include <cstddef>

namespace pageledger::base::allocator {

// All null from mimalloc 3 on, which has no need of them.
struct HeapCalls {
  void* (*make)() = nullptr;
  void* (*get_backing)() = nullptr;
  void (*collect)(void* heap, bool force) = nullptr;
  void (*remove)(void* heap) = nullptr;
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
  void (*thread_done)();
  HeapCalls heaps = {};
};

// One file of the folder mimalloc/ defines these two; CMake picks it. The table is null until
// mimalloc can be called.
extern constinit std::atomic<const Calls*> mimalloc_calls;
void load_mimalloc() noexcept;

extern const Calls sanitizer_calls;  // where PAGELEDGER_SANITIZER_HEAP is set

}  // namespace pageledger::base::allocator

// mimalloc compiled into the library, under the names that cmake/Mimalloc.cmake gives it.
#include "base/allocator/calls.h"

#include <mimalloc_names.h>
// The names come first.
#include <mimalloc.h>

namespace pageledger::base::allocator {
namespace {

#if MI_MALLOC_VERSION < 300
constexpr HeapCalls built_in_heap_calls{
    .make = []() -> void* { return mi_heap_new(); },
    .get_backing = []() -> void* { return mi_heap_get_backing(); },
    .collect = [](void* heap,
                  bool force) { mi_heap_collect(static_cast<mi_heap_t*>(heap), force); },
    .remove = [](void* heap) { mi_heap_delete(static_cast<mi_heap_t*>(heap)); },
};
#else
constexpr HeapCalls built_in_heap_calls{};
#endif

constexpr Calls built_in_calls{
    .malloc = mi_malloc,
    .zalloc = mi_zalloc,
    .malloc_aligned = mi_malloc_aligned,
    .zalloc_aligned = mi_zalloc_aligned,
    .free = mi_free,
    .usable_size = mi_usable_size,
    .collect = mi_collect,
    .thread_init = mi_thread_init,
    .thread_done = mi_thread_done,
    .heaps = built_in_heap_calls,
};

}  // namespace

constinit std::atomic<const Calls*> mimalloc_calls = &built_in_calls;

// It starts itself on first use, but not safely from two threads at once.
void load_mimalloc() noexcept { mi_thread_init(); }

}  // namespace pageledger::base::allocator

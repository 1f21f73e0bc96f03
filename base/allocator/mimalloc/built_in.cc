// mimalloc compiled into the library, under the names that cmake/Mimalloc.cmake gives it.
#include "base/allocator/calls.h"

#include <mimalloc_names.h>
// The names come first.
#include <mimalloc.h>

namespace pageledger::base::allocator {
namespace {

#if MI_MALLOC_VERSION < 300
constexpr Version2Calls version_2_calls{
    .heap_new = []() -> void* { return mi_heap_new(); },
    .heap_get_backing = []() -> void* { return mi_heap_get_backing(); },
    .heap_collect = [](void* heap,
                       bool force) { mi_heap_collect(static_cast<mi_heap_t*>(heap), force); },
    .heap_delete = [](void* heap) { mi_heap_delete(static_cast<mi_heap_t*>(heap)); },
    .thread_done = mi_thread_done,
};
#else
constexpr Version2Calls version_2_calls{};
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
    .version_2 = version_2_calls,
};

}  // namespace

constinit std::atomic<const Calls*> mimalloc_calls = &built_in_calls;

// It starts itself on first use, but not safely from two threads at once.
void load_mimalloc() noexcept { mi_thread_init(); }

}  // namespace pageledger::base::allocator

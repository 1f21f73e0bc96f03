#include <cstring>

#include "capi/handles.h"
#include "capi/wrapper.h"
#include "pageledger/os/arena.h"

// On cache lines of its own, as each belongs to one thread.
struct alignas(64) pageledger_arena {
  pageledger_arena(nmt::Tag tag, std::size_t first_chunk_size) noexcept
      : arena(tag, first_chunk_size) {}

  os::Arena arena;
};

static_assert(sizeof(os::Arena::Mark) <= sizeof(pageledger_mark) &&
              std::is_trivially_copyable_v<os::Arena::Mark>);

pageledger_status pageledger_arena_create(pageledger_tag tag, size_t first_chunk_size,
                                          pageledger_arena** arena) {
  return capi::make_handle(arena, capi::from_c(tag), first_chunk_size);
}

void pageledger_arena_destroy(pageledger_arena* arena) { capi::destroy_handle(arena); }

PAGELEDGER_WRAPPER void* pageledger_arena_allocate(pageledger_arena* arena, size_t size,
                                                   size_t alignment) {
  return arena->arena.allocate(size, alignment);
}

pageledger_mark pageledger_arena_mark(const pageledger_arena* arena) {
  const os::Arena::Mark ours = arena->arena.mark();
  pageledger_mark theirs{};
  std::memcpy(&theirs, &ours, sizeof ours);
  return theirs;
}

void pageledger_arena_rewind(pageledger_arena* arena, pageledger_mark mark) {
  os::Arena::Mark ours;
  std::memcpy(static_cast<void*>(&ours), &mark, sizeof ours);
  arena->arena.rewind(ours);
}

size_t pageledger_arena_chunk_bytes(const pageledger_arena* arena) {
  return arena->arena.chunk_bytes();
}

#include "tests/guest/calls.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "os/os.h"

#ifdef _WIN32
#include <windows.h>
#endif

// A check that also fails if the library changes the last error on the way.
#define QUIETLY(condition) \
  (plant_last_error(), GUEST_CHECK(condition), GUEST_CHECK(last_error_is(planted_error)))

namespace guest {
namespace {

// A value that makes careless retry loops spin.
constexpr int planted_error = EINTR;

void plant_last_error() {
  errno = planted_error;
#ifdef _WIN32
  SetLastError(planted_error);
#endif
}

bool last_error_is(int expected_errno) {
#ifdef _WIN32
  if (GetLastError() != planted_error) return false;
#endif
  return errno == expected_errno;
}

void use_records(nmt::Tag tag) {
  const char* address = tag.name().data();  // no other thread records this one
  const nmt::Usage before = nmt::usage(tag);
  QUIETLY((nmt::record_reserve(address, 1, tag), nmt::record_commit(address, 1), true));
  QUIETLY(nmt::usage(tag).committed == before.committed + 1);
  QUIETLY((nmt::record_uncommit(address, 1), nmt::record_release(address, 1), true));
}

void use_shared_memory(nmt::Tag tag) {
  const std::size_t size = os::allocation_granularity();
  plant_last_error();
  {
    auto memory = os::SharedMemory::create("guest", size, tag);
    GUEST_CHECK(memory);
    const auto view = os::map(*memory, tag);
    GUEST_CHECK(view && nmt::usage(tag).mapped == size);
  }
  GUEST_CHECK(last_error_is(planted_error));
}

}  // namespace

void fail(const char* what, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
  std::_Exit(1);
}

void use_pages(nmt::Tag tag) {
  constexpr std::size_t unit = std::size_t{64} << 10;
  nmt::Usage before;
  QUIETLY((before = nmt::usage(tag), true));
  plant_last_error();
  auto reserved = os::reserve(4 * unit, tag, {.alignment = 16 * unit});
  GUEST_CHECK(reserved && last_error_is(planted_error));
  std::byte* pages = *reserved;
  QUIETLY(os::commit(pages, 3 * unit));
  QUIETLY(os::pretouch(pages, unit));
  QUIETLY(os::discard(pages, unit));
  QUIETLY(os::protect(pages, unit, os::Access::read));
  QUIETLY(os::create_stack_guard_pages(pages + unit, unit));
  QUIETLY(os::remove_stack_guard_pages(pages + unit, unit));
  QUIETLY(os::split(pages, 4 * unit, unit, tag, tag));
  QUIETLY(os::retag(pages, unit, tag));
  QUIETLY(os::uncommit(pages + 2 * unit, unit));
  QUIETLY(nmt::find_region(pages).value_or(nmt::Region{}).size == unit);
  QUIETLY(nmt::usage(tag).committed == before.committed + 2 * unit);
  QUIETLY(nmt::total().reserved >= 4 * unit);
  QUIETLY(os::release(pages, 4 * unit));
  QUIETLY(os::caller_pc() != nullptr);
  use_records(tag);
  use_shared_memory(tag);
  GUEST_CHECK(nmt::usage(tag).reserved == before.reserved);
  GUEST_CHECK(nmt::usage(tag).committed == before.committed);
}

void use_heap(nmt::Tag tag) {
  constexpr std::size_t huge = std::size_t{20} << 20;
  void* block = nullptr;
  void* sized = nullptr;
  void* aligned = nullptr;
  const nmt::Usage before = nmt::usage(tag);
  QUIETLY((block = os::calloc(10, 10, tag)) != nullptr);
  QUIETLY((block = os::realloc(block, 5000)) != nullptr);
  QUIETLY((sized = os::allocate(24, tag)) != nullptr);
  QUIETLY((sized = os::reallocate(sized, 24, huge, tag)) != nullptr);
  QUIETLY((aligned = os::aligned_alloc(4096, 7, tag)) != nullptr);
  QUIETLY(nmt::usage(tag).heap_bytes == before.heap_bytes + 5000 + huge + 7);
  QUIETLY((os::free(block), os::free(aligned), os::deallocate(sized, huge, tag), true));
  QUIETLY(os::Arena(tag).allocate(10'000) != nullptr);
  GUEST_CHECK(nmt::usage(tag).heap_bytes == before.heap_bytes);
  GUEST_CHECK(nmt::usage(tag).heap_blocks == before.heap_blocks);
  GUEST_CHECK(nmt::usage(tag).arena_bytes == before.arena_bytes);
}

void misuse_pages_and_heap(nmt::Tag tag) {
  const std::size_t unit = os::allocation_granularity();
  auto reserved = os::reserve(unit, tag);
  GUEST_CHECK(reserved);
  QUIETLY(!os::reserve(unit, tag, {.placement = os::Placement::exactly(*reserved)}));
  QUIETLY(!os::reserve(std::size_t{1} << 62, tag));
  QUIETLY(!os::commit(*reserved + 1, unit));
  QUIETLY(!os::protect(*reserved, unit, os::Access::read));
  QUIETLY(os::release(*reserved, unit));
  QUIETLY(!os::release(*reserved, unit));
  plant_last_error();
  GUEST_CHECK(os::malloc(SIZE_MAX, tag) == nullptr && last_error_is(ENOMEM));
  plant_last_error();
  GUEST_CHECK(os::allocate(SIZE_MAX, tag) == nullptr && last_error_is(ENOMEM));
}

}  // namespace guest

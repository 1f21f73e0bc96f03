// What the files of the Linux back end share.
#pragma once

#include <sys/mman.h>

#include <cstdint>

#include "base/range.h"
#include "pageledger/os/access.h"
#include "pageledger/os/result.h"

namespace pageledger::os::posix {

// Newer than some of the headers that the library builds with.
inline constexpr int madv_populate_read = 22;
inline constexpr int madv_populate_write = 23;
inline constexpr int madv_dontneed_locked = 24;
inline constexpr int madv_guard_install = 102;
inline constexpr int madv_guard_remove = 103;
inline constexpr int pr_set_vma = 0x53564d41;
inline constexpr unsigned long pr_set_vma_anon_name = 0;

inline constexpr int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;

int protection_of(Access access) noexcept;

// Whether madvise really carries this advice out.
bool advice_exists(int advice) noexcept;

// From errno. `otherwise` is the text where errno itself names no cause.
Error memory_error(const char* otherwise) noexcept;

// Success if a call returned 0.
inline Status memory_status(long result, const char* otherwise) noexcept {
  return result == 0 ? Status() : memory_error(otherwise);
}

// mmap that never replaces a mapping: exactly at `range`, or anywhere if that begins at 0.
Result<std::uintptr_t> map_fresh(base::Range range, int protection, int flags, int file = -1,
                                 std::uint64_t offset = 0) noexcept;

}  // namespace pageledger::os::posix

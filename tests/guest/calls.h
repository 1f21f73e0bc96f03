// Every kind of call that a host's allocator may be built on.
#pragma once

#include "nmt/nmt.h"

namespace guest {

// Ends the process. It does not allocate.
[[noreturn]] void fail(const char* what, const char* file, int line);

// Each checks the results, the tag's figures, and that no call changes errno or GetLastError. No
// other thread may use the tag, and its figures end as they began.
void use_pages(nmt::Tag tag);
void use_heap(nmt::Tag tag);
void misuse_pages_and_heap(nmt::Tag tag);

inline void use_pages_and_heap(nmt::Tag tag) {
  use_pages(tag);
  use_heap(tag);
}

}  // namespace guest

#define GUEST_CHECK(condition) \
  ((condition) ? void() : ::guest::fail(#condition, __FILE__, __LINE__))

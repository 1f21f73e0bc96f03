#include "use_library.h"

#include <nmt/nmt.h>
#include <os/os.h>

#include <cstddef>
#include <cstdio>
#include <cstring>

bool use_library() {
  constexpr std::size_t reserved = 1 << 20;
  constexpr std::size_t committed = 1 << 16;
  constexpr std::size_t allocated = 5000;
  const nmt::Tag tag = nmt::tag("Consumer");

  const auto pages = os::reserve(reserved, tag);
  if (!pages || !os::commit(*pages, committed)) return false;
  std::memset(*pages, 1, committed);
  void* block = os::malloc(allocated, tag);

  std::fputs(nmt::report(nmt::snapshot()).c_str(), stdout);
  const nmt::Usage usage = nmt::usage(tag);
  os::free(block);
  return usage.reserved == reserved && usage.committed == committed &&
         usage.heap_bytes == allocated && os::release(*pages, reserved).has_value();
}

// The systems that the fake kernel can be.
#pragma once

#include <cstddef>

#include "pageledger/os/capabilities.h"

namespace pageledger::fake {

struct Personality {
  os::Capabilities capabilities = {};  // without `partial_release` it has Windows' rules
  bool honours_alignment = false;
  std::size_t large_page_pool = 0;  // in bytes
  bool denies_writable_code = false;
};

// Granules and large pages are a few pages, so that calls meet their edges often.
Personality new_windows();
// Without placeholders or aligned allocation.
Personality old_windows();
Personality new_linux();
// With 64 KiB pages, and without guard markers, names, transparent huge pages or NUMA.
Personality old_linux();

}  // namespace pageledger::fake

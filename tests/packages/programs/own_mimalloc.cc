// A host that links a mimalloc of its own. The library's blocks must not come from that one.
#include <mimalloc.h>
#include <os/os.h>

#include "use_library.h"

int main() {
  void* hosts = mi_malloc(100);
  void* ours = os::allocate(100, nmt::Tag());
  const bool apart = mi_is_in_heap_region(hosts) && !mi_is_in_heap_region(ours);
  os::deallocate(ours, 100, nmt::Tag());
  mi_free(hosts);
  return use_library() && apart ? 0 : 1;
}

// The part of a host that uses the library. It is linked in, or loaded late.
#include "tests/guest/calls.h"

extern "C" void guest_use_library() { guest::use_pages_and_heap(nmt::tag("Plugin")); }

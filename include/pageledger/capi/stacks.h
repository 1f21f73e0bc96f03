// Guard pages and stacks: see pageledger/os/stack.h.
#pragma once

#include "pageledger/capi/basics.h"

PAGELEDGER_C_API pageledger_status pageledger_create_stack_guard_pages(void* address, size_t size);
PAGELEDGER_C_API pageledger_status pageledger_remove_stack_guard_pages(void* address, size_t size);

typedef struct pageledger_guard {
  size_t struct_size;
  uintptr_t base;
  size_t size;  // a stack's usable part begins at base + size
  pageledger_tag tag;
  uint32_t unused;
} pageledger_guard;

// Signal-safe. PAGELEDGER_NOT_RESERVED if no guard holds the address.
PAGELEDGER_C_API pageledger_status pageledger_find_guard(const void* address,
                                                         pageledger_guard* result);

typedef struct pageledger_stack {
  size_t struct_size;
  void* low;  // of the usable part, which grows down from `high`
  void* high;
  size_t guard_size;  // just below `low`; 0 from pageledger_thread_stack
} pageledger_stack;

// Both sizes are rounded up to pages. A guard size of 0 gives no guard.
PAGELEDGER_C_API pageledger_status pageledger_allocate_stack(size_t size, size_t guard_size,
                                                             pageledger_tag tag,
                                                             pageledger_stack* result);
PAGELEDGER_C_API pageledger_status pageledger_release_stack(const pageledger_stack* stack);

// The calling thread's own stack. It counts under a tag until the thread exits or unregisters.
PAGELEDGER_C_API pageledger_status pageledger_thread_stack(pageledger_stack* result);
PAGELEDGER_C_API pageledger_status pageledger_register_thread_stack(pageledger_tag tag);
PAGELEDGER_C_API void pageledger_unregister_thread_stack(void);

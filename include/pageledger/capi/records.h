// Recording memory that the program maps by itself: see pageledger/nmt/records.h.
#pragma once

#include "pageledger/capi/basics.h"

PAGELEDGER_C_API void pageledger_record_reserve(const void* address, size_t size,
                                                pageledger_tag tag);
PAGELEDGER_C_API void pageledger_record_commit(const void* address, size_t size);
PAGELEDGER_C_API void pageledger_record_uncommit(const void* address, size_t size);
PAGELEDGER_C_API void pageledger_record_release(const void* address, size_t size);
PAGELEDGER_C_API void pageledger_record_view(const void* address, size_t size, pageledger_tag tag);

// A file that holds memory. Calls on a zeroed or a closed one do nothing.
typedef struct pageledger_backing {
  uint64_t id;
} pageledger_backing;

PAGELEDGER_C_API pageledger_backing pageledger_record_backing(const char* name, uint64_t size,
                                                              pageledger_tag tag);
PAGELEDGER_C_API void pageledger_record_backing_commit(pageledger_backing backing, uint64_t offset,
                                                       uint64_t size);
PAGELEDGER_C_API void pageledger_record_backing_uncommit(pageledger_backing backing,
                                                         uint64_t offset, uint64_t size);
PAGELEDGER_C_API void pageledger_record_backing_close(pageledger_backing backing);

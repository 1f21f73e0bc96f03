// Shared memory and views: see pageledger/os/shared_memory.h and view.h.
#pragma once

#include "pageledger/capi/pages.h"

// A file descriptor, or a HANDLE.
#if defined(_WIN32)
typedef void* pageledger_handle;
#else
typedef int pageledger_handle;
#endif

// Memory that can be mapped more than once. Destroying null does nothing.
typedef struct pageledger_shared_memory pageledger_shared_memory;

enum {
  PAGELEDGER_SHARED_UNCOMMITTED = 1 << 0,  // commit each range before touching it
  PAGELEDGER_SHARED_EXECUTABLE = 1 << 1,   // views of it may be
};

PAGELEDGER_C_API pageledger_status
pageledger_shared_memory_create(const char* name, uint64_t size, pageledger_tag tag, uint32_t flags,
                                pageledger_shared_memory** memory);
// Its memory lasts until its views are gone too.
PAGELEDGER_C_API void pageledger_shared_memory_destroy(pageledger_shared_memory* memory);
PAGELEDGER_C_API uint64_t pageledger_shared_memory_size(const pageledger_shared_memory* memory);
// Still the object's own. Duplicate it to pass it to another process.
PAGELEDGER_C_API pageledger_handle
pageledger_shared_memory_handle(const pageledger_shared_memory* memory);
PAGELEDGER_C_API pageledger_status pageledger_shared_memory_commit(pageledger_shared_memory* memory,
                                                                   uint64_t offset, uint64_t size);
PAGELEDGER_C_API pageledger_status
pageledger_shared_memory_uncommit(pageledger_shared_memory* memory, uint64_t offset, uint64_t size);

// Unmapping null does nothing.
typedef struct pageledger_view pageledger_view;

typedef uint32_t pageledger_sharing;
enum {
  PAGELEDGER_SHARING_DEFAULT = 0,  // copy-on-write for a file, and shared for shared memory
  PAGELEDGER_SHARING_COPY_ON_WRITE = 1,
  PAGELEDGER_SHARING_SHARED = 2,
};

typedef struct pageledger_map_options {
  size_t struct_size;
  uint64_t offset;  // any byte
  size_t size;      // 0 is to the end, or for a replacement the view's own size
  const void* low;
  const void* high;
  pageledger_placement placement;  // exactly may name pages of a mappable reservation
  pageledger_sharing sharing;
} pageledger_map_options;

// A path is UTF-8 on Windows, and any bytes on Linux. These two use the host's malloc for it.
PAGELEDGER_C_API pageledger_status pageledger_map_path(const char* path, pageledger_tag tag,
                                                       pageledger_access access,
                                                       const pageledger_map_options* options,
                                                       pageledger_view** view);
// A replacement shows something else in the pages of a view that lies in a reservation.
PAGELEDGER_C_API pageledger_status pageledger_replace_path(pageledger_view* view, const char* path,
                                                           pageledger_tag tag,
                                                           pageledger_access access,
                                                           const pageledger_map_options* options);

PAGELEDGER_C_API pageledger_status pageledger_map_handle(pageledger_handle file, pageledger_tag tag,
                                                         pageledger_access access,
                                                         const pageledger_map_options* options,
                                                         pageledger_view** view);
PAGELEDGER_C_API pageledger_status pageledger_replace_handle(pageledger_view* view,
                                                             pageledger_handle file,
                                                             pageledger_tag tag,
                                                             pageledger_access access,
                                                             const pageledger_map_options* options);

PAGELEDGER_C_API pageledger_status pageledger_map_shared_memory(
    const pageledger_shared_memory* memory, pageledger_tag tag, pageledger_access access,
    const pageledger_map_options* options, pageledger_view** view);
PAGELEDGER_C_API pageledger_status pageledger_replace_shared_memory(
    pageledger_view* view, const pageledger_shared_memory* memory, pageledger_tag tag,
    pageledger_access access, const pageledger_map_options* options);

// Null for the view of an empty file.
PAGELEDGER_C_API void* pageledger_view_data(const pageledger_view* view);
PAGELEDGER_C_API size_t pageledger_view_size(const pageledger_view* view);
PAGELEDGER_C_API pageledger_status pageledger_view_flush(const pageledger_view* view, size_t offset,
                                                         size_t size);
// Drops the changes of a copy-on-write view.
PAGELEDGER_C_API pageledger_status pageledger_view_reset_contents(pageledger_view* view);
// After a success the pointer is invalid. After a failure the view is still mapped.
PAGELEDGER_C_API pageledger_status pageledger_unmap(pageledger_view* view);

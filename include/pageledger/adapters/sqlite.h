// SQLite on os::malloc.
//
//   if (pageledger::adapters::configure_sqlite(nmt::tag("SQLite")) != SQLITE_OK) ...
#pragma once

#include <sqlite3.h>

#include <cstddef>

#include "pageledger/nmt/tag.h"
#include "pageledger/os/malloc.h"

namespace pageledger::adapters {

// Makes all of SQLite's heap count under the tag, whose bytes then equal sqlite3_memory_used(). A
// limit on the tag is SQLITE_NOMEM.
//
// Like sqlite3_config, whose result it returns, it comes before any other call of SQLite or after
// sqlite3_shutdown, and not beside one on another thread. At any other time it is SQLITE_MISUSE,
// and changes nothing.
[[nodiscard]] inline int configure_sqlite(nmt::Tag tag) noexcept {
  // SQLite has one allocator for the process, and passes it no context.
  static constinit nmt::Tag sqlite_tag;
  sqlite3_mem_methods methods = {
      .xMalloc = [](int size) { return os::malloc(static_cast<std::size_t>(size), sqlite_tag); },
      .xFree = [](void* block) { os::free(block); },
      .xRealloc = [](void* block,
                     int size) { return os::realloc(block, static_cast<std::size_t>(size)); },
      .xSize = [](void* block) { return static_cast<int>(os::block_size(block)); },
      // As in its own allocators. It asks for nothing near enough to INT_MAX to overflow.
      .xRoundup = [](int size) { return (size + 7) & ~7; },
      .xInit = [](void* /*data*/) { return SQLITE_OK; },
      .xShutdown = [](void* /*data*/) {},
      .pAppData = nullptr,
  };
  const int result = sqlite3_config(SQLITE_CONFIG_MALLOC, &methods);
  if (result == SQLITE_OK) sqlite_tag = tag;
  return result;
}

}  // namespace pageledger::adapters

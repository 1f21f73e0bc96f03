// A thread's pending changes to the exact sites that it has used lately. Without it, threads that
// allocate at one site would fight over that site's cache line.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/atomics.h"
#include "nmt/heap/sites.h"

namespace pageledger::nmt {

class alignas(64) SiteCache {
 public:
  // A block that is larger goes straight to its site, and so do pending bytes that are.
  static constexpr std::int32_t most_pending = 32 << 10;

  // What readers add to a site's own figures.
  struct Entry {
    base::OneWriter<std::uint32_t> index;
    base::OneWriter<std::int32_t> bytes;
    base::OneWriter<std::int32_t> blocks;
    base::OneWriter<std::int32_t> high;  // the most that `bytes` has been
    base::OneWriter<std::int32_t> allocated_bytes;
    base::OneWriter<std::int32_t> allocated_blocks;
  };

  PAGELEDGER_ALWAYS_INLINE void add(SiteId site, std::int32_t size) noexcept {
    Entry& entry = entry_for(site);
    const std::int32_t bytes = entry.bytes.get() + size;
    entry.bytes.set(bytes);
    entry.blocks.add(1);
    if (bytes > entry.high.get()) entry.high.set(bytes);
    entry.allocated_bytes.add(size);
    entry.allocated_blocks.add(1);
    if (bytes > most_pending ||
        entry.allocated_bytes.get() + entry.allocated_blocks.get() > most_allocated) {
      flush(entry);
    }
  }

  PAGELEDGER_ALWAYS_INLINE void remove(SiteId site, std::int32_t size) noexcept {
    Entry& entry = entry_for(site);
    entry.bytes.add(-size);
    entry.blocks.add(-1);
    if (entry.bytes.get() < -most_pending || entry.blocks.get() < -most_pending) flush(entry);
  }

  void flush(SiteId site) noexcept { flush(entry_for(site)); }
  void flush() noexcept {
    for (Entry& entry : entries_) flush(entry);
  }

  std::span<const Entry> entries() const noexcept { return entries_; }

 private:
  // Bounds what a reader can count twice or miss while an entry is being flushed.
  static constexpr std::int32_t most_allocated = 1 << 20;

  PAGELEDGER_ALWAYS_INLINE Entry& entry_for(SiteId site) noexcept {
    Entry& entry = entries_[index_of(site) % entries_.size()];
    if (entry.index.get() != index_of(site)) {
      flush(entry);
      entry.index.set(index_of(site));
    }
    return entry;
  }

  static void flush(Entry& entry) noexcept;

  std::array<Entry, 64> entries_{};
};

}  // namespace pageledger::nmt

#include "base/own_pages.h"

#include <atomic>
#include <new>

#include "base/lock.h"
#include "base/system.h"

namespace pageledger::base {
namespace {

// Stands at the start of each mapping.
struct alignas(64) OwnMapping {
  OwnMapping* previous = nullptr;
  OwnMapping* next = nullptr;
  std::size_t size = 0;
};

constexpr std::size_t extent_size = std::size_t{32} << 20;

constinit OwnMapping* own_mappings = nullptr;
constinit Range unused_chunks;
constinit std::atomic<std::uint64_t> own_reserved = 0;
constinit std::atomic<std::uint64_t> own_committed = 0;

OwnMapping* make_own_mapping(std::size_t size, std::size_t committed) noexcept {
  std::byte* start = reserve_raw_pages(size);
  if (start == nullptr) return nullptr;
  if (!commit_raw_pages(start, committed)) {
    release_raw_pages(start, size);
    return nullptr;
  }
  own_reserved += size;
  own_committed += committed;
  return new (start) OwnMapping{.size = size};
}

void link_own_mapping(OwnMapping& mapping) noexcept {
  mapping.next = own_mappings;
  if (own_mappings != nullptr) own_mappings->previous = &mapping;
  own_mappings = &mapping;
}

}  // namespace

std::byte* take_own_chunk() noexcept {
  const KeepLastError keep;
  const Hold hold(LockId::own_pages);
  if (unused_chunks.empty()) {
    OwnMapping* extent = make_own_mapping(extent_size, own_chunk_size);
    if (extent == nullptr) return nullptr;
    link_own_mapping(*extent);
    unused_chunks = Range::sized(extent, extent_size);
    unused_chunks.begin += own_chunk_size;
  }
  std::byte* chunk = unused_chunks.pointer();
  if (!commit_raw_pages(chunk, own_chunk_size)) return nullptr;
  unused_chunks.begin += own_chunk_size;
  own_committed += own_chunk_size;
  return chunk;
}

void* map_own_block(std::size_t size) noexcept {
  if (size > SIZE_MAX / 2) return nullptr;
  const KeepLastError keep;
  const std::size_t whole = align_up(sizeof(OwnMapping) + size, own_chunk_size);
  OwnMapping* mapping = make_own_mapping(whole, whole);
  if (mapping == nullptr) return nullptr;
  const Hold hold(LockId::own_pages);
  link_own_mapping(*mapping);
  return mapping + 1;
}

void unmap_own_block(void* block) noexcept {
  const KeepLastError keep;
  OwnMapping* mapping = static_cast<OwnMapping*>(block) - 1;
  {
    const Hold hold(LockId::own_pages);
    (mapping->previous != nullptr ? mapping->previous->next : own_mappings) = mapping->next;
    if (mapping->next != nullptr) mapping->next->previous = mapping->previous;
  }
  own_reserved -= mapping->size;
  own_committed -= mapping->size;
  release_raw_pages(reinterpret_cast<std::byte*>(mapping), mapping->size);
}

OwnPagesUsage own_pages_usage() noexcept { return {own_reserved.load(), own_committed.load()}; }

std::size_t list_own_pages(std::span<Range> ranges) noexcept {
  const Hold hold(LockId::own_pages);
  std::size_t count = 0;
  for (const OwnMapping* mapping = own_mappings; mapping != nullptr; mapping = mapping->next) {
    if (count < ranges.size()) ranges[count] = Range::sized(mapping, mapping->size);
    ++count;
  }
  return count;
}

}  // namespace pageledger::base

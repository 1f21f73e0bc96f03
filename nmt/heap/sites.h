// Call sites: what was allocated at each stack, for each tag. Only a new site takes a lock.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "pageledger/nmt/tag.h"
#include "stacktrace/depot.h"

namespace pageledger::nmt {

enum class Source : std::uint8_t { heap, arena, object };

// Exact counts and estimates never share a site, so that a snapshot at Level::detail can add up.
struct SiteKey {
  stacktrace::StackId stack = stacktrace::StackId::none;
  Tag tag;
  Source source = Source::heap;
  bool sampled = false;
};

// A dense index, from 1, with the key's `sampled` as the lowest bit.
enum class SiteId : std::uint32_t { none = 0 };
inline constexpr int site_id_bits = 21;

constexpr std::uint32_t index_of(SiteId id) noexcept { return static_cast<std::uint32_t>(id) >> 1; }
constexpr bool is_sampled(SiteId id) noexcept { return (static_cast<std::uint32_t>(id) & 1) != 0; }

// What a block must remember, so that its free takes away exactly what it added.
struct Origin {
  SiteId site = SiteId::none;
  float weight = 1;
};

struct alignas(64) Site {
  // A sampled site counts blocks in fractions, since a weight is no whole number.
  static constexpr std::int64_t block_fractions = 1024;

  void add(std::size_t size, Origin origin) noexcept;
  void remove(std::size_t size, Origin origin) noexcept;

  std::atomic<std::int64_t> bytes = 0;
  std::atomic<std::int64_t> blocks = 0;
  std::atomic<std::int64_t> peak = 0;
  std::atomic<std::int64_t> allocated_bytes = 0;
  std::atomic<std::int64_t> allocated_blocks = 0;
  std::atomic<double> variance = 0;  // of `bytes`
  std::atomic<double> allocated_variance = 0;
};

SiteId site_of(SiteKey key) noexcept;  // `none`, with an anomaly, when the table is full

// These take no lock, and are signal-safe.
std::uint32_t site_count() noexcept;
SiteKey site_key(std::uint32_t index) noexcept;  // the default key for an unknown index
Site* find_site(std::uint32_t index) noexcept;   // never null for an id that `site_of` returned

}  // namespace pageledger::nmt

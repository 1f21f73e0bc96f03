// What all threads share about one tag, or about the total. Nothing here takes a lock.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "nmt/heap/cell.h"
#include "nmt/tags.h"
#include "pageledger/nmt/limits.h"
#include "pageledger/nmt/usage.h"

namespace pageledger::nmt {

class alignas(64) Gauge {
 public:
  struct Heap {
    std::uint64_t bytes = 0;
    std::uint64_t peak = 0;
    std::uint64_t blocks = 0;
    std::uint64_t headers = 0;
  };

  std::uint64_t limit() const noexcept { return ~inverted_limit_.load(); }
  OnLimit action() const noexcept { return action_.load(); }
  void set_limit(std::uint64_t bytes, OnLimit action) noexcept;

  // Committed and arena bytes, and the ceiling of each cell: never less than what is really held.
  std::uint64_t charged() const noexcept;
  [[nodiscard]] bool charge(std::int64_t bytes) noexcept { return claim(bytes, 0) != 0; }
  // Says whether this took the gauge past its limit.
  bool force_charge(std::int64_t bytes) noexcept;
  void uncharge(std::int64_t bytes) noexcept { charged_.fetch_sub(bytes); }

  // The calls on a cell are for the thread that owns it.
  void attach(Cell& cell) noexcept;
  // Charges whatever `cell` lacks for `bytes` more. Follow a success with `add` or `close`.
  [[nodiscard]] bool cover(Cell& cell, std::int64_t bytes) noexcept;
  void add(Cell& cell, std::int64_t bytes) noexcept;  // of either sign
  // Gives back what the cell holds in advance. Its next call takes the slow path.
  void close(Cell& cell) noexcept;
  // Takes over the counts of a cell that was made for one call and never attached.
  void absorb(Cell& cell) noexcept;

  void add_arenas(std::int64_t count) noexcept { arenas_.fetch_add(count); }
  void add_arena_bytes(std::int64_t bytes) noexcept;

  Heap read_heap() noexcept;  // for a tag
  // Makes a sum of cells fit to report, and gives it a peak that is no lower than it was.
  Heap with_peak(Heap sum) noexcept;
  void read_arenas(Usage& usage) noexcept;
  std::uint64_t note_heap_peak(std::uint64_t bytes) noexcept;

 private:
  std::int64_t claim(std::int64_t needed, std::int64_t spare) noexcept;
  bool exceeds_limit(std::int64_t charged) const noexcept;
  std::int64_t publish(Cell& cell) noexcept;
  void move_window(Cell& cell) noexcept;

  // All start as zero, so that the gauges of unused tags take no memory.
  std::atomic<std::uint64_t> inverted_limit_ = 0;
  std::atomic<std::int64_t> charged_ = 0;
  std::atomic<std::int64_t> published_ = 0;
  std::atomic<std::int64_t> peak_ = 0;
  std::atomic<std::int64_t> arena_bytes_ = 0;
  std::atomic<std::int64_t> arena_peak_ = 0;
  std::atomic<std::int64_t> arenas_ = 0;
  std::atomic<const Cell*> cells_ = nullptr;
  std::atomic<std::int64_t> absorbed_bytes_ = 0;
  std::array<std::atomic<std::int64_t>, 2> absorbed_blocks_{};
  std::atomic<OnLimit> action_ = OnLimit::fail;
};

extern constinit std::array<Gauge, max_tags> tag_gauges;
// It holds the total's limit and peaks. Its heap bytes and blocks are read as the sum of the tags'.
extern constinit Gauge total_gauge;

inline Gauge& gauge_of(Tag tag) noexcept { return tag_gauges[TagIndex::of(tag)]; }

}  // namespace pageledger::nmt

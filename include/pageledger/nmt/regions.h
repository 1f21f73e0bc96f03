// Looking at tracked address ranges. Nothing here allocates.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "pageledger/export.h"
#include "pageledger/nmt/tag.h"
#include "pageledger/os/access.h"

namespace pageledger::nmt {

// The longest unbroken run with one reservation and one tag.
struct Region {
  std::uintptr_t base = 0;
  std::size_t size = 0;
  std::size_t committed = 0;
  Tag tag = {};
};

// The longest run of committed pages with one access, in one region.
struct CommittedPiece {
  std::uintptr_t base = 0;
  std::size_t size = 0;
  os::Access access = os::Access::none;  // read_write where record_commit made it
};

PAGELEDGER_API std::optional<Region> find_region(const void* address) noexcept;

// The first that has bytes at or above `from`, cut to begin no lower than that.
PAGELEDGER_API std::optional<Region> next_region(std::uintptr_t from) noexcept;
PAGELEDGER_API std::optional<CommittedPiece> next_committed_piece(const Region& region,
                                                                  std::uintptr_t from) noexcept;

// Both go in address order, and hold no lock while `visit` runs, so it may make any call. Each item
// is true when it is read; take a snapshot to see them all at one moment.
template <class Visit>
void for_each_region(Visit&& visit) {
  for (auto region = next_region(0); region; region = next_region(region->base + region->size)) {
    visit(static_cast<const Region&>(*region));
  }
}

template <class Visit>
void for_each_committed_piece(const Region& region, Visit&& visit) {
  for (auto piece = next_committed_piece(region, region.base); piece;
       piece = next_committed_piece(region, piece->base + piece->size)) {
    visit(static_cast<const CommittedPiece&>(*piece));
  }
}

}  // namespace pageledger::nmt

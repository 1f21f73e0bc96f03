// Where new pages are asked for, and where they must then be.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "tests/model/call.h"

namespace pageledger::model {

struct Wish {
  // Picks a placement, and tells the call what may come of it.
  void place(World& world, Call& call);
  // Checks the address that came back, and gives its pages.
  Range check_granted(const World& world, const void* address) const;
  std::string text() const;

  std::size_t size = 0;
  std::size_t alignment = 0;  // 0, or at least the granularity
  std::size_t offset = 0;
  bool takes_retained_pages = false;
  // A view that is placed exactly could land in another thread's reservation.
  bool may_be_exact = true;
  os::Placement placement = {};
  std::optional<std::uintptr_t> promised = {};
};

}  // namespace pageledger::model

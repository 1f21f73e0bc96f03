// Looking an address up from a debugger or a crash handler.
#pragma once

#include <cstdint>
#include <optional>

#include "nmt/pages/attributes.h"
#include "pageledger/nmt/regions.h"

namespace pageledger::nmt {

struct AddressFacts {
  Interval interval;
  std::optional<Region> region;
};

// Nothing if the page lock stays taken for a short while, as it does for ever when a signal has
// interrupted a page call on this thread. Does not allocate.
std::optional<AddressFacts> try_look_up(std::uintptr_t address) noexcept;

}  // namespace pageledger::nmt

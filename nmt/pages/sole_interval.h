// The short way through the region map, for a call whose range lies in one interval. With the page
// lock held, and nothing else changed under it.
#pragma once

#include <optional>

#include "nmt/pages/attributes.h"

namespace pageledger::nmt {

// The attributes of the range, if it has only one set and the nodes for its update are in hand.
std::optional<Attributes> sole_attributes(base::Range range) noexcept;

// Follows `sole_attributes`, and publishes the figures at once. Neither set has a guard, and if
// both are counted they have the same tag. The caller has charged any growth in committed bytes.
void replace_sole_attributes(base::Range range, Attributes old, Attributes fresh) noexcept;

}  // namespace pageledger::nmt

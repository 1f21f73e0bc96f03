// How audits and pointer lookups word what the tracker has. Nothing here allocates.
#pragma once

#include "base/fixed_text.h"
#include "nmt/pages/attributes.h"

namespace pageledger::os {

// Such as "reserved", "committed read_write" or "mapped read (guard)".
base::FixedText<80> state_words(nmt::Attributes attributes) noexcept;

}  // namespace pageledger::os

// How a failed assertion shows the library's small values.
#pragma once

#include <ostream>

#include "pageledger/nmt/tag.h"
#include "pageledger/os/access.h"
#include "pageledger/os/result.h"

namespace pageledger::nmt {
inline void PrintTo(Tag tag, std::ostream* out) { *out << tag.name(); }
}  // namespace pageledger::nmt

namespace pageledger::os {
inline void PrintTo(Access access, std::ostream* out) { *out << name(access); }
inline void PrintTo(Errc code, std::ostream* out) { *out << name(code); }
}  // namespace pageledger::os

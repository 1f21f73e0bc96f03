// Options as text.
#pragma once

#include <string_view>

#include "pageledger/export.h"
#include "pageledger/os/result.h"

namespace pageledger::os {

// Applies options in the syntax of the PAGELEDGER variable, such as "level=detail,limit=Code:64m".
// Keys, keywords and size suffixes ignore letter case and surrounding spaces. If any option is bad,
// none applies, and the error names it.
PAGELEDGER_API Status configure(std::string_view options) noexcept;

}  // namespace pageledger::os

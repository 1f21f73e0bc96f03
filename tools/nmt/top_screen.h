// One screen of `nmt top`.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "tools/nmt/growth.h"
#include "tools/nmt/system.h"

namespace pageledger::tool {

// On a terminal it is cut to fit, and the call sites keep up to half of the rows.
std::string top_screen(const Series& series, double seconds_since_start,
                       std::span<const SiteGrowth> sites, std::optional<TerminalSize> terminal);

}  // namespace pageledger::tool

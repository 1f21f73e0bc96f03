// Error texts that are put together at run time.
#pragma once

#include <string_view>

namespace pageledger::base {

// A copy of `text` that lasts as long as the process, as Error::what must. Equal texts share one
// copy. All copies together take at most 1 MiB; past that the result is `fallback`.
const char* lasting_message(std::string_view text, const char* fallback) noexcept;

}  // namespace pageledger::base

// Ending the process.
#pragma once

#include <string_view>

#include "base/compiler.h"

namespace pageledger::base {

// Writes "pageledger: <message>" to stderr and aborts.
[[noreturn]] void fatal(std::string_view message) noexcept;

// A rule of the library's own, checked in debug builds. Never for what a caller passed.
inline void debug_check(bool holds, std::string_view rule) noexcept {
  if (debug_build && !holds) fatal(rule);
}

}  // namespace pageledger::base

// Units for tests.
#pragma once

#include <cstddef>

#include "pageledger/os/capabilities.h"

namespace pageledger::test {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;
inline constexpr std::size_t gib = 1024 * mib;

inline std::size_t pages(std::size_t count) { return count * os::page_size(); }
inline std::size_t granules(std::size_t count) { return count * os::allocation_granularity(); }

}  // namespace pageledger::test

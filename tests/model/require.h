// Checks that work on any thread and in a forked child. A failure throws std::runtime_error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace pageledger::model {

[[noreturn]] void fail(const std::string& what);

inline void require(bool holds, const char* otherwise) {
  if (!holds) fail(otherwise);
}
void require_at(std::uintptr_t address, bool holds, const char* otherwise);
void require_figure(std::string_view owner, const char* figure, std::uint64_t actual,
                    std::uint64_t expected);

std::string hex(std::uintptr_t value);

}  // namespace pageledger::model

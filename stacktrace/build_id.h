// The text of a module's build id.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace pageledger::stacktrace {

inline std::string build_id_text(std::span<const std::byte> id) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const std::byte byte : id) {
    text += digits[std::to_integer<std::size_t>(byte >> 4)];
    text += digits[std::to_integer<std::size_t>(byte) % digits.size()];
  }
  return text;
}

}  // namespace pageledger::stacktrace

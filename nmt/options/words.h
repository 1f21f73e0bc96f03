// Words as people type them: in any letter case, with spaces around them.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

namespace pageledger::nmt::options {

constexpr bool is_digit(char letter) noexcept { return letter >= '0' && letter <= '9'; }

constexpr std::string_view trimmed(std::string_view text) noexcept {
  constexpr std::string_view spaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  return text.substr(0, text.find_last_not_of(spaces) + 1);
}

// `word` is in lower case. The locale has no say.
constexpr bool is_word(std::string_view typed, std::string_view word) noexcept {
  typed = trimmed(typed);
  return std::equal(
      typed.begin(), typed.end(), word.begin(), word.end(), [](char letter, char lower) {
        return (letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter) == lower;
      });
}

template <class T>
struct Word {
  std::string_view spelling;
  T meaning;
};

template <class T, std::size_t Size>
constexpr std::optional<T> meaning_of(std::string_view typed,
                                      const std::array<Word<T>, Size>& words) noexcept {
  for (const Word<T>& word : words) {
    if (is_word(typed, word.spelling)) return word.meaning;
  }
  return std::nullopt;
}

}  // namespace pageledger::nmt::options

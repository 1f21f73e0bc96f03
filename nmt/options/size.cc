#include "nmt/options/size.h"

#include <charconv>

#include "nmt/options/words.h"

namespace pageledger::nmt::options {
namespace {

std::string_view take_digits(std::string_view& text) noexcept {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

std::optional<std::uint64_t> unit_named(std::string_view name) noexcept {
  if (name.empty() || is_word(name, "b")) return 1;
  constexpr auto prefixes =
      std::to_array<Word<int>>({{"k", 10}, {"m", 20}, {"g", 30}, {"t", 40}, {"p", 50}});
  const std::optional<int> shift = meaning_of(name.substr(0, 1), prefixes);
  const std::string_view rest = name.substr(1);
  if (!shift ||
      !(rest.empty() || is_word(rest, "b") || is_word(rest, "i") || is_word(rest, "ib"))) {
    return std::nullopt;
  }
  return std::uint64_t{1} << *shift;
}

// Horner's rule from the last digit. Rounding down at each step equals rounding down once.
std::uint64_t fraction_of(std::uint64_t unit, std::string_view digits) noexcept {
  std::uint64_t bytes = 0;
  for (; !digits.empty(); digits.remove_suffix(1)) {
    bytes = (static_cast<std::uint64_t>(digits.back() - '0') * unit + bytes) / 10;
  }
  return bytes;
}

}  // namespace

os::Result<std::uint64_t> parse_size(std::string_view text) noexcept {
  text = trimmed(text);
  const std::string_view whole = take_digits(text);
  std::string_view fraction;
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    fraction = take_digits(text);
  }
  const std::optional<std::uint64_t> unit = unit_named(trimmed(text));
  if (!unit || (whole.empty() && fraction.empty())) {
    return os::Error{.what = "expected a size such as 4096, 256k, 64m or 1.5g"};
  }
  // "1.000" is a thousand to many people.
  if (*unit == 1 && !fraction.empty()) {
    return os::Error{.what = "a size with a fraction needs a unit, as in 1.5g"};
  }
  std::uint64_t count = 0;
  const std::errc problem = std::from_chars(whole.data(), whole.data() + whole.size(), count).ec;
  if (problem == std::errc::result_out_of_range || count > UINT64_MAX / *unit) {
    return os::Error{.what = "the size does not fit in 64 bits"};
  }
  return count * *unit + fraction_of(*unit, fraction);
}

}  // namespace pageledger::nmt::options

#include "nmt/options/list.h"

#include "nmt/options/words.h"

namespace pageledger::nmt::options {
namespace {

// Where the search for the first option's comma starts: past its name, if that is in quotes.
std::size_t end_of_quoted_name(std::string_view text) noexcept {
  const std::size_t equals = text.find_first_of("=,");
  if (equals == std::string_view::npos || text[equals] != '=' ||
      !trimmed(text.substr(equals + 1)).starts_with('"')) {
    return 0;
  }
  const std::size_t closing = text.find('"', text.find('"', equals) + 1);
  return closing == std::string_view::npos ? 0 : closing;
}

// No key starts with a digit. Cutting "limit=1,5g" would leave a limit of one byte in force.
bool lies_in_number(std::string_view text, std::size_t comma) noexcept {
  return comma > 0 && comma + 1 < text.size() && is_digit(text[comma - 1]) &&
         is_digit(text[comma + 1]);
}

}  // namespace

OptionList::OptionList(std::string_view text) noexcept {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  rest_ = trimmed(text);
  // cmd.exe's `set` and Docker's --env-file keep the quotes around a value.
  if (rest_.size() >= 2 && (rest_.front() == '"' || rest_.front() == '\'') &&
      rest_.back() == rest_.front()) {
    rest_ = rest_.substr(1, rest_.size() - 2);
  }
}

std::optional<std::string_view> OptionList::next() noexcept {
  while (!rest_.empty()) {
    std::size_t comma = rest_.find(',', end_of_quoted_name(rest_));
    while (comma != std::string_view::npos && lies_in_number(rest_, comma)) {
      comma = rest_.find(',', comma + 1);
    }
    const std::string_view option = trimmed(rest_.substr(0, comma));
    rest_.remove_prefix(comma == std::string_view::npos ? rest_.size() : comma + 1);
    if (!option.empty()) return option;
  }
  return std::nullopt;
}

}  // namespace pageledger::nmt::options

// A report's text as it grows: base::FixedText's operators, without its bound.
#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <utility>

#include "base/fixed_text.h"
#include "nmt/report/escape.h"

namespace pageledger::nmt {

class Text {
 public:
  Text& operator<<(std::string_view text) {
    bytes_ += text;
    return *this;
  }
  Text& operator<<(char letter) {
    bytes_ += letter;
    return *this;
  }
  template <std::size_t Capacity>
  Text& operator<<(const base::FixedText<Capacity>& text) {
    return *this << text.view();
  }
  Text& operator<<(std::integral auto number) { return *this << (Number{} << number); }
  Text& operator<<(base::Hex hex) { return *this << (Number{} << hex); }
  Text& operator<<(base::Untrusted name) {
    write_escaped(*this, name.text, {});
    return *this;
  }

  std::string take() { return std::move(bytes_); }

 private:
  using Number = base::FixedText<24>;

  std::string bytes_;
};

inline std::string escaped(std::string_view name, Escaping escaping = {}) {
  Text text;
  write_escaped(text, name, escaping);
  return text.take();
}

}  // namespace pageledger::nmt

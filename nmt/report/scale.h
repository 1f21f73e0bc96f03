// Amounts and counts as the text reports write them. Nothing here allocates.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/fixed_text.h"

namespace pageledger::nmt {

// A figure beside its baseline. Outside a diff the two are equal, so that no change is written.
struct Figure {
  std::uint64_t now = 0;
  std::uint64_t before = now;

  // As a magnitude, which unlike a signed difference cannot overflow.
  constexpr std::uint64_t change() const noexcept {
    return now > before ? now - before : before - now;
  }
  constexpr Figure operator+(Figure other) const noexcept {
    return {now + other.now, before + other.before};
  }
};

class Scale {
 public:
  using Written = base::FixedText<48>;

  // The largest unit that `bytes` holds.
  explicit Scale(std::uint64_t bytes) noexcept;

  std::string_view suffix() const noexcept { return suffix_; }
  bool is_bytes() const noexcept { return unit_ == 1; }
  // Whether it rounds to more than 0, now or before.
  bool shows(Figure bytes) const noexcept;

  // "256KB", or "256KB +128KB".
  Written operator()(Figure bytes) const noexcept;
  Written operator()(std::uint64_t bytes) const noexcept { return (*this)(Figure{bytes}); }
  // "#2", or "#2 +2".
  static Written count(Figure count) noexcept;

 private:
  std::uint64_t rounded(std::uint64_t bytes) const noexcept;

  std::uint64_t unit_ = 1;
  std::string_view suffix_;
};

}  // namespace pageledger::nmt

// The summary's lines that need nothing but a name and a Usage. Nothing here allocates or locks.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/fixed_text.h"
#include "nmt/report/scale.h"
#include "pageledger/nmt/usage.h"

namespace pageledger::nmt {

// Holds a tag's lines even when each byte of the longest name is escaped.
using UsageLines = base::FixedText<1792>;

inline constexpr std::string_view total_indent = "       ";
inline constexpr std::string_view tag_indent = "                            ";

struct ComparedUsage {
  Usage now;
  std::optional<Usage> before = {};  // in a diff, which shows no peaks

  Figure operator[](std::uint64_t Usage::*field) const noexcept {
    return {now.*field, before ? *before.*field : now.*field};
  }
};

// From the title to the lines under "Total:". `tracker` is its own memory and the headers.
UsageLines total_lines(const ComparedUsage& total, Figure tracker, Scale scale) noexcept;
// The tag line and those under it; nothing if every figure and peak rounds to 0.
UsageLines tag_lines(std::string_view name, const ComparedUsage& usage, Scale scale) noexcept;
// The tag line of the tracker itself; nothing if it rounds to 0.
UsageLines tracker_line(Figure tracker, Scale scale) noexcept;

// "peak=768KB" or "at peak".
Scale::Written peak_note(std::uint64_t bytes, std::uint64_t peak, Scale scale) noexcept;

}  // namespace pageledger::nmt

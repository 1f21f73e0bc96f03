// Tags: the names under which memory is counted.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "pageledger/export.h"

namespace pageledger::nmt {

// A small value that is valid for the life of the process. The default one is named "Unknown".
class PAGELEDGER_API Tag {
 public:
  constexpr Tag() noexcept = default;

  // A NUL follows the text.
  std::string_view name() const noexcept;
  constexpr bool operator==(const Tag&) const noexcept = default;

 private:
  friend struct TagIndex;
  std::uint16_t index_ = 0;
};

// The same name always gives the same tag. A name is 1 to 255 bytes of any text, and a process can
// have 8,191 of them. Past either bound the result is "Unknown", and reports show an anomaly.
PAGELEDGER_API Tag tag(std::string_view name) noexcept;

}  // namespace pageledger::nmt

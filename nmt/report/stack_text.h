// Stacks and ranges as the text reports write them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/range.h"
#include "nmt/report/stacks.h"
#include "nmt/report/text.h"

namespace pageledger::nmt {

// Formats each frame once, however many stacks share it.
class StackText {
 public:
  explicit StackText(const Stacks& stacks);

  void write(Text& out, StackIndex stack, std::string_view indent);

 private:
  const Stacks& stacks_;
  std::vector<std::vector<std::string>> lines_;  // for each frame; empty until it is first written
};

// "[0x<16 digits> - 0x<16 digits>]"
Text& operator<<(Text& out, base::Range range);

}  // namespace pageledger::nmt

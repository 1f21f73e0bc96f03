// Stacks and ranges as the text reports write them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/range.h"
#include "nmt/report/escaped_names.h"
#include "nmt/report/stacks.h"
#include "nmt/report/text.h"

namespace pageledger::nmt {

// Formats each frame once, however many stacks share it.
class StackText {
 public:
  explicit StackText(const Stacks& stacks);

  void write(Text& out, StackIndex stack, std::string_view indent);

 private:
  // In pieces, so that the long names are not copied for each frame.
  struct FrameText {
    struct Line {
      std::string_view function;
      std::string_view file;
      std::string number;
    };

    std::string address;
    std::string offset;
    std::string module;
    std::vector<Line> lines;
  };

  FrameText text_of(FrameIndex frame);

  const Stacks& stacks_;
  EscapedNames names_;
  std::vector<FrameText> frames_;  // each has no lines until it is first written
};

// "[0x<16 digits> - 0x<16 digits>]"
Text& operator<<(Text& out, base::Range range);

}  // namespace pageledger::nmt

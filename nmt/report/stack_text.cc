#include "nmt/report/stack_text.h"

namespace pageledger::nmt {

StackText::StackText(const Stacks& stacks)
    : stacks_(stacks), frames_(stacks.table().frames.size()) {}

StackText::FrameText StackText::text_of(FrameIndex frame) {
  const stacktrace::Symbol& symbol = stacks_.symbols()[frame];
  FrameText text;
  text.address = (Text{} << '[' << base::Hex{stacks_.table().frames[frame], 16} << "] ").take();
  if (!symbol.from_runtime && !symbol.lines.empty() && !symbol.lines.back().function.empty()) {
    text.offset = (Text{} << '+' << base::Hex{symbol.offset}).take();
  }
  if (const stacktrace::Module* module = stacks_.module_of(frame)) {
    text.module = " in " + escaped(file_name_of(module->path));
  }
  text.lines.reserve(symbol.lines.size());
  for (const stacktrace::SourceLine& source : stacks_.lines_of(frame)) {
    text.lines.push_back({names_(source.function), names_(source.file), line_suffix(source.line)});
  }
  return text;
}

void StackText::write(Text& out, StackIndex stack, std::string_view indent) {
  if (stacks_.frames_of(stack).empty()) out << indent << no_stack_name << '\n';
  for (const FrameIndex frame : stacks_.frames_of(stack)) {
    FrameText& text = frames_[frame];
    if (text.lines.empty()) text = text_of(frame);
    for (const FrameText::Line& line : text.lines) {
      out << indent << text.address << line.function << text.offset;
      if (!line.file.empty()) out << ' ' << line.file << line.number;
      out << text.module << (&line == &text.lines.back() ? "\n" : " (inlined)\n");
    }
  }
}

Text& operator<<(Text& out, base::Range range) {
  return out << '[' << base::Hex{range.begin, 16} << " - " << base::Hex{range.end, 16} << ']';
}

}  // namespace pageledger::nmt

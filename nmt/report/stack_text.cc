#include "nmt/report/stack_text.h"

namespace pageledger::nmt {
namespace {

std::vector<std::string> frame_lines(const Stacks& stacks, FrameIndex frame) {
  const stacktrace::Symbol& symbol = stacks.symbols()[frame];
  const bool has_offset =
      !symbol.from_runtime && !symbol.lines.empty() && !symbol.lines.back().function.empty();
  const std::vector<stacktrace::SourceLine> sources = stacks.lines_of(frame);
  std::vector<std::string> lines;
  for (const stacktrace::SourceLine& source : sources) {
    Text line;
    line << '[' << base::Hex{stacks.table().frames[frame], 16} << "] "
         << base::Untrusted{source.function};
    if (has_offset) line << '+' << base::Hex{symbol.offset};
    if (!source.file.empty()) {
      line << ' ' << base::Untrusted{source_place(source.file, source.line)};
    }
    if (const stacktrace::Module* module = stacks.module_of(frame)) {
      line << " in " << base::Untrusted{file_name_of(module->path)};
    }
    line << (&source == &sources.back() ? "\n" : " (inlined)\n");
    lines.push_back(line.take());
  }
  return lines;
}

}  // namespace

StackText::StackText(const Stacks& stacks)
    : stacks_(stacks), lines_(stacks.table().frames.size()) {}

void StackText::write(Text& out, StackIndex stack, std::string_view indent) {
  if (stacks_.frames_of(stack).empty()) out << indent << no_stack_name << '\n';
  for (const FrameIndex frame : stacks_.frames_of(stack)) {
    if (lines_[frame].empty()) lines_[frame] = frame_lines(stacks_, frame);
    for (const std::string& line : lines_[frame]) out << indent << line;
  }
}

Text& operator<<(Text& out, base::Range range) {
  return out << '[' << base::Hex{range.begin, 16} << " - " << base::Hex{range.end, 16} << ']';
}

}  // namespace pageledger::nmt

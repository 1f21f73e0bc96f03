#include "nmt/report/sites.h"
#include "nmt/report/stacks.h"
#include "nmt/report/text.h"
#include "nmt/report/writers.h"

namespace pageledger::nmt {
namespace {

// ";outer;inlined"
std::string folded_frame(const Stacks& stacks, FrameIndex frame) {
  const std::vector<stacktrace::SourceLine> lines = stacks.lines_of(frame);
  Text text;
  for (auto line = lines.rbegin(); line != lines.rend(); ++line) {
    write_escaped(text << ';', line->function, {.separators = ";"});
  }
  return text.take();
}

// Readers trim lines, and some take "#" for the start of a comment.
std::string folded_tag(std::string_view name) {
  Text text;
  if (name.starts_with(' ') || name.starts_with('#')) {
    text << escaped_byte(name.front());
    name.remove_prefix(1);
  }
  write_escaped(text, name, {.distinct = true, .separators = ";"});
  return text.take();
}

}  // namespace

std::string folded_report(const SnapshotData& data) {
  const Stacks stacks(data.stack_table);
  std::vector<std::string> frames(data.stack_table.frames.size());
  const std::vector<CallSite> sites = call_sites_that_add_up(data);
  return Text::in_one_piece([&](Text& out) {
    for (const CallSite& site : sites) {
      if (site.bytes == 0) continue;
      out << folded_tag(data.tags[site.tag].name);
      // They lie in memory that is counted already, and the format has no labels to tell them by.
      if (site.kind == MemoryKind::object) out << ";[objects]";
      const std::span<const FrameIndex> stack = stacks.frames_of(site.stack);
      if (stack.empty()) out << ';' << no_stack_name;
      for (auto frame = stack.rbegin(); frame != stack.rend(); ++frame) {
        if (frames[*frame].empty()) frames[*frame] = folded_frame(stacks, *frame);
        out << frames[*frame];
      }
      out << ' ' << site.bytes << '\n';
    }
  });
}

}  // namespace pageledger::nmt

// Pointer lookup with symbols.
#include <numeric>

#include "base/system.h"
#include "nmt/report/stack_text.h"
#include "nmt/startup.h"
#include "os/inspect/description.h"
#include "pageledger/os/inspect.h"

namespace pageledger::os {
namespace {

void write_symbolized(nmt::Text& out, stacktrace::StackId stack) {
  const std::span<const stacktrace::Frame> frames = stacktrace::frames_of(stack);
  nmt::StackTable table;
  table.modules = stacktrace::loaded_modules();
  table.frames.assign(frames.begin(), frames.end());
  std::vector<nmt::FrameIndex>& indexes = table.stacks.emplace_back(frames.size());
  std::iota(indexes.begin(), indexes.end(), 0);
  const nmt::Stacks stacks(table);
  nmt::StackText(stacks).write(out, 1, frame_indent);
}

}  // namespace

std::string describe(const void* address) {
  const base::KeepLastError keep;
  nmt::ensure_started();
  const std::uintptr_t place = base::address_of(address);
  std::optional<nmt::AddressFacts> pages;
  while (!(pages = nmt::try_look_up(place))) base::yield_thread();

  nmt::Text out;
  const auto write_text = [&out](std::string_view text) { out << text; };
  const auto write_stack = [&out](stacktrace::StackId stack) { write_symbolized(out, stack); };
  compose_description(place, pages, {write_text, write_stack});
  return out.take();
}

}  // namespace pageledger::os

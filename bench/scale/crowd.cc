#include "scale/crowd.h"

#include <cstdint>
#include <string>

#include "process.h"
#include "require.h"
#include "scale/tracker_figure.h"

namespace bench {
namespace {

// The stacks form a call tree in which each frame has four callees. Its nodes are addresses all
// over this program's code, so that every site has a symbol and a line of its own to be looked up.
void walk_call_tree(void* context, nmt::StackBuilder& stack) {
  static const std::span<const std::byte> code = program_code();
  constexpr std::uint64_t prime = 2'654'435'761, levels = 16;
  const std::size_t site = *static_cast<const std::size_t*>(context);
  for (std::uint64_t level = 0; level < levels; ++level) {
    const std::uint64_t node = (site >> (2 * level)) * levels + level;
    stack.add_return_address(reinterpret_cast<std::uintptr_t>(&code[node * prime % code.size()]));
  }
}

void add_region_and_block(std::size_t site) {
  const nmt::Tag tag = nmt::tag("Crowd " + std::to_string(site % 50));
  std::byte* region = value_of(os::reserve(4 * os::allocation_granularity(), tag));
  // Linux would run out of mappings if every region had an accessible page.
  const bool accessible = site % 8 == 0;
  require(
      os::commit(region, os::page_size(), accessible ? os::Access::read_write : os::Access::none));
  if (accessible) *region = std::byte{1};
  // Large enough to show in a report in KB.
  require(os::malloc(1024 + site % 1024, tag) != nullptr, "out of memory");
}

}  // namespace

void grow_crowd(std::size_t count) {
  static std::size_t site = 0;
  require(site <= count, "a larger benchmark has run before this one");
  if (site == count) return;
  require(os::configure("level=detail"));
  nmt::set_thread_stack_walker({walk_call_tree, &site});
  for (; site < count; ++site) add_region_and_block(site);
  nmt::set_thread_stack_walker({});
  require(tracker_figure("sites #") >= static_cast<double>(count), "too few call sites");
}

}  // namespace bench

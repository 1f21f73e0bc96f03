#include "scale/crowd.h"

#include <array>
#include <cstdint>
#include <string>

#include "indirect.h"
#include "process.h"
#include "require.h"
#include "scale/tracker_figure.h"

namespace bench {
namespace {

constexpr std::size_t stack_depth = 16, region_sites = 256;

// Four return addresses in a plain function.
std::array<std::uintptr_t, 4> plain_calls() {
  const auto call = indirect(+[] { return reinterpret_cast<std::uintptr_t>(os::caller_pc()); });
  return {call(), call(), call(), call()};
}

// The stacks form a call tree in which each frame has four callees.
void add_callers(std::size_t site, nmt::StackBuilder& stack) {
  static const std::array calls = indirect(plain_calls)();
  for (std::size_t level = 0; level < stack_depth; ++level, site /= calls.size()) {
    stack.add_return_address(calls[site % calls.size()]);
  }
}

void walk_region_stack(void* site, nmt::StackBuilder& stack) {
  add_callers(*static_cast<const std::size_t*>(site) % region_sites, stack);
}

// The innermost frames lie all over this program's code, so that every site has an address of its
// own to be looked up, with whatever templates are inlined there.
void walk_block_stack(void* context, nmt::StackBuilder& stack) {
  static const std::span<const std::byte> code = program_code();
  constexpr std::size_t prime = 2'654'435'761;
  const std::size_t site = *static_cast<const std::size_t*>(context);
  stack.add_return_address(reinterpret_cast<std::uintptr_t>(&code[site * prime % code.size()]));
  add_callers(site / 4, stack);
}

void add_region(std::size_t number, nmt::Tag tag) {
  std::byte* region = value_of(os::reserve(4 * os::allocation_granularity(), tag));
  // Linux would run out of mappings if every region had an accessible page.
  const bool accessible = number % 8 == 0;
  require(
      os::commit(region, os::page_size(), accessible ? os::Access::read_write : os::Access::none));
  if (accessible) *region = std::byte{1};
}

}  // namespace

void grow_crowd(std::size_t count) {
  static std::size_t site = 0;
  require(site <= count, "a larger benchmark has run before this one");
  if (site == count) return;
  require(os::configure("level=detail"));
  for (; site < count; ++site) {
    const nmt::Tag tag = nmt::tag("Crowd " + std::to_string(site % 50));
    nmt::set_thread_stack_walker({walk_region_stack, &site});
    add_region(site, tag);
    nmt::set_thread_stack_walker({walk_block_stack, &site});
    // Large enough to show in a report in KB.
    require(os::malloc(1024 + site % 1024, tag) != nullptr, "out of memory");
  }
  nmt::set_thread_stack_walker({});
  require(tracker_figure("sites #") >= static_cast<double>(count), "too few call sites");
}

}  // namespace bench

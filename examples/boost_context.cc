// 10,000 fibers and what their stacks really cost; then one that overflows, and is named.
#include <os/os.h>
#include <pageledger/adapters/boost_context.h>

#include <boost/context/fiber.hpp>
#include <cstdio>
#include <vector>

#include "handler.h"
#include "recurse.h"

using boost::context::fiber;
using pageledger::adapters::FiberStacks;

int main() {
  if (!name_stack_overflows()) return 1;

  const FiberStacks stacks(nmt::tag("Fibers"), 64 << 10);
  const auto wait = [](fiber&& scheduler) { return std::move(scheduler).resume(); };
  std::vector<fiber> fibers(10000);
  for (fiber& each : fibers) each = fiber(std::allocator_arg, stacks, wait).resume();
  std::fputs(nmt::report(os::inspect()).c_str(), stdout);
  std::fflush(stdout);

  const auto run_away = [](fiber&& scheduler) {
    recurse_for_ever();
    return std::move(scheduler);
  };
  fiber(std::allocator_arg, FiberStacks(nmt::tag("Runaway fiber"), 64 << 10), run_away).resume();
}

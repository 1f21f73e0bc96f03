#include "pageledger/adapters/boost_context.h"

#include <gtest/gtest.h>

#include <boost/context/fiber.hpp>
#include <string>
#include <vector>

#include "base/compiler.h"
#include "pageledger/nmt/limits.h"
#include "pageledger/nmt/regions.h"
#include "pageledger/nmt/report.h"
#include "pageledger/os/inspect.h"
#include "tests/support/probe.h"
#include "tests/support/results.h"
#include "tests/support/sizes.h"

namespace pageledger::test {
namespace {

using boost::context::fiber;

TEST(BoostContextTest, TenThousandFibersShowTheirResidentBytes) {
  constexpr std::size_t count = 10000;
  constexpr std::size_t size = 64 * kib;
  const nmt::Tag tag = fresh_tag();
  const adapters::FiberStacks stacks(tag, size);
  std::vector<fiber> fibers(count);
  std::vector<std::byte*> frames;
  frames.reserve(count);
  std::size_t finished = 0;
  for (fiber& each : fibers) {
    each = fiber(std::allocator_arg, stacks, [&](fiber&& scheduler) {
             frames.push_back(static_cast<std::byte*>(PAGELEDGER_STACK_ADDRESS()));
             scheduler = std::move(scheduler).resume();
             ++finished;
             return std::move(scheduler);
           }).resume();
  }
  EXPECT_TRUE(holds(tag, count * (size + pages(1)), count * (size + pages(1))));
  EXPECT_TRUE(audit_is_clean());

  std::size_t resident = 0;
  for (const std::byte* frame : frames) {
    const nmt::Region region = nmt::find_region(frame).value();
    ASSERT_EQ(region.tag, tag);
    for (std::size_t offset = pages(1); offset < region.size; offset += pages(1)) {
      if (is_resident(reinterpret_cast<const void*>(region.base + offset))) resident += pages(1);
    }
  }
  EXPECT_GE(resident, pages(count));
  EXPECT_LT(resident, count * size / 4);
  const nmt::Snapshot snapshot = os::inspect();
  EXPECT_EQ(snapshot.resident(tag), resident);
  EXPECT_NE(nmt::report(snapshot).find("resident=" + std::to_string(resident / kib) + "KB"),
            std::string::npos);

  for (fiber& each : fibers) each = std::move(each).resume();
  EXPECT_EQ(finished, count);
  EXPECT_TRUE(holds(tag, 0, 0));
}

// examples/boost_context.cc overflows a fiber for real, and has a test of its own.
TEST(BoostContextTest, TheGuardLiesJustBelowTheStackAndGoesWithIt) {
  const nmt::Tag tag = fresh_tag();
  const adapters::FiberStacks stacks(tag, pages(8) - 1, {.guard_size = pages(2) + 1});
  boost::context::stack_context context = stacks.allocate();
  ASSERT_EQ(context.size, pages(8));
  std::byte* low = static_cast<std::byte*>(context.sp) - context.size;
  EXPECT_EQ(access_of(low - pages(3), 11), "---wwwwwwww");
  EXPECT_EQ(fault_of_reading(low - 1).value().guard.value().tag, tag);
  stacks.deallocate(context);
  EXPECT_TRUE(holds(tag, 0, 0));
}

TEST(BoostContextTest, ALimitThrowsABadAllocWithItsCause) {
  const nmt::Tag tag = fresh_tag();
  nmt::set_limit(tag, 64 * kib);
  try {
    const fiber refused(std::allocator_arg, adapters::FiberStacks(tag, 64 * kib),
                        [](fiber&& scheduler) { return std::move(scheduler); });
    ADD_FAILURE() << "the stack and its guard are more than the limit";
  } catch (const adapters::StackRefused& refusal) {
    EXPECT_EQ(refusal.error().code, os::Errc::limit_exceeded);
    EXPECT_NE(std::string(refusal.what()).find("limit"), std::string::npos);
  }
  nmt::set_limit(tag, nmt::no_limit);
  EXPECT_TRUE(holds(tag, 0, 0));
}

}  // namespace
}  // namespace pageledger::test

#include <utility>

#include "base/compiler.h"
#include "pageledger/os/stack.h"
#include "tests/os/pages/fixture.h"

namespace pageledger::test {
namespace {

using StackTest = PageTest;

TEST_F(StackTest, HasAGuardBelowItsUsablePages) {
  os::Stack stack = must(os::allocate_stack(pages(2) + 1, tag));
  const os::StackBounds bounds = stack.bounds();
  EXPECT_EQ(bounds.size(), pages(3));
  EXPECT_EQ(stack.guard_size(), pages(1));
  EXPECT_EQ(access_of(bounds.low - pages(1), 4), "-www");
  EXPECT_TRUE(is_region(stack.pages().data(), pages(4), pages(4), tag));
  EXPECT_TRUE(audit_is_clean());

  const os::Guard guard = fault_of_reading(bounds.low - 1).value().guard.value();
  EXPECT_EQ(guard.base + guard.size, address_of(bounds.low));
  EXPECT_EQ(guard.tag, tag);

  stack = {};
  EXPECT_EQ(stack.bounds().size(), 0U);
  EXPECT_TRUE(holds(tag, 0, 0));
  EXPECT_FALSE(os::find_guard(bounds.low - 1));
}

TEST_F(StackTest, TakesAGuardOfAnySizeOrNone) {
  os::Stack wide = must(os::allocate_stack(pages(1), tag, {.guard_size = pages(2) + 1}));
  EXPECT_EQ(access_of(wide.pages().data(), 4), "---w");
  os::Stack bare = must(os::allocate_stack(pages(1), other, {.guard_size = 0}));
  EXPECT_EQ(bare.bounds().low, bare.pages().data());
  EXPECT_TRUE(holds(other, pages(1), pages(1)));
}

TEST_F(StackTest, TakesThePageCalls) {
  const os::Stack stack = must(os::allocate_stack(pages(3), tag));
  std::byte* low = stack.bounds().low;
  write_marks(low, "abc");
  EXPECT_OK(os::discard(low, pages(1)));
  EXPECT_OK(os::uncommit(low + pages(1), pages(1)));
  EXPECT_OK(os::retag(low - pages(1), pages(4), other));
  EXPECT_EQ(marks(low - pages(1), 4), "-0-c");
  EXPECT_TRUE(holds(other, pages(4), pages(3)));
}

TEST_F(StackTest, RefusesSizesThatCannotBe) {
  EXPECT_TRUE(refused(os::allocate_stack(0, tag), Errc::invalid_argument, "0|zero"));
  for (const auto& [size, guard_size] : {std::pair{SIZE_MAX, pages(1)}, std::pair{mib, SIZE_MAX},
                                         std::pair{SIZE_MAX / 2 + 1, SIZE_MAX / 2 + 1}}) {
    EXPECT_FALSE(os::allocate_stack(size, tag, {.guard_size = guard_size}));
  }
  EXPECT_TRUE(holds(tag, 0, 0));
}

TEST_F(StackTest, AHundredThousandFitWithLightGuards) {
  if (!os::capabilities().light_guards) GTEST_SKIP() << "this system has no MADV_GUARD_INSTALL";
  if (PAGELEDGER_TSAN) GTEST_SKIP() << "TSan takes mappings of its own for each stack";
  constexpr std::size_t count = 100'000;
  std::vector<os::Stack> stacks(count);
  for (os::Stack& stack : stacks) stack = must(os::allocate_stack(pages(4), tag));
  EXPECT_TRUE(holds(tag, count * pages(5), count * pages(5)));
  for (std::size_t i = 0; i < count; i += 997) {
    const std::byte* low = stacks[i].bounds().low;
    EXPECT_EQ(marks(low - pages(1), 2), "-0");
    EXPECT_EQ(os::find_guard(low - 1).value().base, address_of(low - pages(1)));
  }
  EXPECT_TRUE(audit_is_clean());
}

}  // namespace
}  // namespace pageledger::test

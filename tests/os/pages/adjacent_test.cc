#include "tests/os/pages/fixture.h"

namespace pageledger::test {
namespace {

using AdjacentTest = PageTest;

TEST_F(AdjacentTest, ReservationsWithOneTagAreTwoRegions) {
  std::byte* edge = adjacent(tag);
  must(os::commit(edge - adjacent_size, 2 * adjacent_size));
  EXPECT_TRUE(is_region(edge - adjacent_size, adjacent_size, adjacent_size, tag));
  EXPECT_TRUE(is_region(edge, adjacent_size, adjacent_size, tag));
}

TEST_F(AdjacentTest, CallsWorkAcrossTheEdgeAndEachTagGetsItsShare) {
  std::byte* start = adjacent(other) - pages(1);
  ASSERT_OK(os::commit(start, pages(3)));
  EXPECT_TRUE(holds(tag, adjacent_size, pages(1)));
  EXPECT_TRUE(holds(other, adjacent_size, pages(2)));
  EXPECT_OK(os::pretouch(start, pages(3)));
  write_marks(start, "abc");

  ASSERT_OK(os::discard(start, pages(2)));
  EXPECT_EQ(marks(start, 3), "00c");
  ASSERT_OK(os::protect(start, pages(2), Access::read));
  EXPECT_EQ(access_of(start, 3), "rrw");
  ASSERT_OK(os::create_stack_guard_pages(start, pages(2)));
  EXPECT_EQ(access_of(start, 3), "--w");
  ASSERT_OK(os::remove_stack_guard_pages(start, pages(2)));
  EXPECT_EQ(access_of(start, 3), "rrw");

  ASSERT_OK(os::uncommit(start, pages(2)));
  EXPECT_EQ(marks(start, 3), "--c");
  EXPECT_TRUE(holds(tag, adjacent_size, 0));
  EXPECT_TRUE(holds(other, adjacent_size, pages(1)));

  ASSERT_OK(os::release(start, pages(3)));
  EXPECT_TRUE(holds(tag, adjacent_size - pages(1), 0));
  EXPECT_TRUE(holds(other, adjacent_size - pages(2), 0));
}

TEST_F(AdjacentTest, OneReleaseFreesBoth) {
  std::byte* edge = adjacent(other);
  ASSERT_OK(os::release(edge - adjacent_size, 2 * adjacent_size));
  EXPECT_FALSE(kernel_holds(edge - 1));
  EXPECT_FALSE(kernel_holds(edge));
}

}  // namespace
}  // namespace pageledger::test

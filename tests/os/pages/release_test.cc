#include "tests/os/pages/fixture.h"

namespace pageledger::test {
namespace {

using ReleaseTest = PageTest;

TEST_F(ReleaseTest, GivesTheAddressesBackToTheKernel) {
  std::byte* start = marked("ab");
  ASSERT_OK(os::release(start, pages(2)));
  EXPECT_FALSE(kernel_holds(start));
  EXPECT_EQ(tracked(start, 2), "..");
  EXPECT_TRUE(holds(tag, 0, 0));
}

TEST_F(ReleaseTest, AnyPartLeavesTheRestAsItWas) {
  std::byte* start = marked("abcdefg");
  ASSERT_OK(os::release(start, pages(1)));
  ASSERT_OK(os::release(start + pages(3), pages(1)));
  ASSERT_OK(os::release(start + pages(6), pages(1)));
  EXPECT_EQ(marks(start, 7), "-bc-ef-");
  EXPECT_EQ(tracked(start, 7), ".CC.CC.");
  EXPECT_TRUE(is_region(start + pages(1), pages(2), pages(2), tag));
  EXPECT_TRUE(is_region(start + pages(4), pages(2), pages(2), tag));
  EXPECT_TRUE(holds(tag, pages(4), pages(4)));
}

TEST_F(ReleaseTest, APartIsRetainedOnlyWhereTheSystemCannotFreeIt) {
  const bool frees_parts = os::capabilities().partial_release;
  std::byte* start = committed(granules(3));
  write_marks(start + granules(1), "a");
  ASSERT_OK(os::release(start + granules(1), granules(1)));
  EXPECT_EQ(kernel_holds(start + granules(1)), !frees_parts);
  EXPECT_FALSE(is_resident(start + granules(1)));
  EXPECT_EQ(retained_bytes(), frees_parts ? 0 : granules(1));
  ASSERT_OK(os::release(start, granules(1)));
  ASSERT_OK(os::release(start + granules(2), granules(1)));
  EXPECT_EQ(retained_bytes(), 0U);
  for (const std::size_t i : {0U, 1U, 2U}) EXPECT_FALSE(kernel_holds(start + granules(i)));
}

TEST_F(ReleaseTest, AReleasedPartCanBeReservedAgainAtAnyPage) {
  std::byte* start = marked("abcd");
  std::byte* hole = start + pages(1);
  must(os::release(hole, pages(2)));
  const os::ReserveOptions there = {.placement = Placement::exactly(hole),
                                    .access = Access::read_write};
  EXPECT_TRUE(gave(os::reserve(pages(3), other, there), Errc::address_taken));
  EXPECT_EQ(must(os::reserve(pages(2), other, there)), hole);
  EXPECT_EQ(marks(start, 4), "a00d");
  EXPECT_TRUE(is_region(hole, pages(2), pages(2), other));
  EXPECT_EQ(retained_bytes(), 0U);

  write_marks(hole, "xy");
  must(os::release(start, pages(1)));
  must(os::release(start + pages(3), pages(1)));
  EXPECT_EQ(marks(start, 4), "-xy-");
}

TEST_F(ReleaseTest, AReservationCanSpanAReleasedTailAndFreeSpace) {
  std::byte* start = reserved(granules(2), {.placement = Placement::exactly(free_space())});
  std::byte* tail = start + granules(1);
  must(os::release(tail, granules(1)));
  ASSERT_OK(os::reserve(granules(3), other, {.placement = Placement::exactly(tail)}));
  ASSERT_OK(os::commit(tail, granules(3)));
  EXPECT_TRUE(is_region(tail, granules(3), granules(3), other));
}

TEST_F(ReleaseTest, TwiceIsNotReserved) {
  std::byte* start = marked("abc");
  must(os::release(start + pages(1), pages(1)));
  EXPECT_TRUE(refused(os::release(start + pages(1), pages(1)), Errc::not_reserved, "releas"));
  EXPECT_TRUE(refused(os::release(start, pages(3)), Errc::not_reserved, "releas"));
  EXPECT_EQ(marks(start, 3), "a-c");
}

}  // namespace
}  // namespace pageledger::test

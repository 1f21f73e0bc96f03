#include "tests/os/pages/fixture.h"

namespace pageledger::test {
namespace {

using RetagTest = PageTest;

TEST_F(RetagTest, MovesTheFiguresAndNothingElse) {
  std::byte* start = marked("abcd");
  must(os::uncommit(start + pages(2), pages(1)));
  must(os::protect(start + pages(1), pages(1), Access::read));
  const nmt::Usage total = nmt::total();
  ASSERT_OK(os::retag(start + pages(1), pages(2), other));
  EXPECT_TRUE(holds(tag, pages(2), pages(2)));
  EXPECT_TRUE(holds(other, pages(2), pages(1)));
  EXPECT_EQ(nmt::total(), total);
  EXPECT_EQ(marks(start, 4), "ab-d");
  EXPECT_EQ(access_of(start, 4), "wr-w");
}

TEST_F(RetagTest, TaggingAPartBackJoinsTheRegion) {
  std::byte* start = committed(pages(3));
  ASSERT_OK(os::retag(start + pages(1), pages(1), other));
  EXPECT_TRUE(is_region(start, pages(1), pages(1), tag));
  EXPECT_TRUE(is_region(start + pages(1), pages(1), pages(1), other));
  ASSERT_OK(os::retag(start + pages(1), pages(1), tag));
  EXPECT_TRUE(is_region(start, pages(3), pages(3), tag));
}

TEST_F(RetagTest, ToTheSameTagRaisesNoPeak) {
  std::byte* start = committed(pages(3));
  ASSERT_OK(os::retag(start, pages(3), tag));
  EXPECT_EQ(nmt::usage(tag).peak_committed, pages(3));
}

TEST_F(RetagTest, LaterCallsCountUnderTheNewTag) {
  std::byte* start = reserved(pages(2));
  ASSERT_OK(os::retag(start, pages(1), other));
  must(os::commit(start, pages(2)));
  EXPECT_TRUE(holds(tag, pages(1), pages(1)));
  EXPECT_TRUE(holds(other, pages(1), pages(1)));
}

}  // namespace
}  // namespace pageledger::test

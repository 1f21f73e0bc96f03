#include "tests/os/pages/fixture.h"

namespace pageledger::test {
namespace {

using DiscardTest = PageTest;

TEST_F(DiscardTest, ZeroGivesTheMemoryBackAndKeepsThePagesCommitted) {
  std::byte* start = marked("abcd");
  ASSERT_OK(os::discard(start + pages(1), pages(2)));
  EXPECT_EQ(residency(start, 4), "#..#");
  EXPECT_EQ(marks(start, 4), "a00d");
  EXPECT_EQ(access_of(start, 4), "wwww");
  EXPECT_TRUE(holds(tag, pages(4), pages(4)));
}

TEST_F(DiscardTest, KeepsEachPagesAccessAndGuard) {
  for (const os::Discard mode : {os::Discard::zero, os::Discard::lazy}) {
    std::byte* start = marked("abcd");
    must(os::protect(start, pages(1), Access::read));
    must(os::protect(start + pages(1), pages(1), Access::none));
    must(os::create_stack_guard_pages(start + pages(2), pages(1)));
    ASSERT_OK(os::discard(start, pages(4), mode));
    EXPECT_EQ(access_of(start, 4), "r--w");
    EXPECT_EQ(tracked(start, 4), "CCCC");
  }
}

TEST_F(DiscardTest, ZeroReachesPagesThatCannotBeWritten) {
  std::byte* start = marked("ab");
  must(os::protect(start, pages(1), Access::read));
  must(os::protect(start + pages(1), pages(1), Access::none));
  ASSERT_OK(os::discard(start, pages(2)));
  must(os::protect(start, pages(2), Access::read));
  EXPECT_EQ(marks(start, 2), "00");
}

TEST_F(DiscardTest, LazyLeavesOldBytesOrZerosAndKeepsLaterWrites) {
  std::byte* start = marked("abcd");
  ASSERT_OK(os::discard(start + pages(1), pages(2), os::Discard::lazy));
  write_marks(start, "--x-");
  const std::string after = marks(start, 4);
  EXPECT_TRUE(after == "abxd" || after == "a0xd") << after;
  EXPECT_TRUE(holds(tag, pages(4), pages(4)));
}

TEST_F(DiscardTest, NeedsEveryPageCommitted) {
  std::byte* start = marked("ab");
  must(os::uncommit(start + pages(1), pages(1)));
  EXPECT_TRUE(refused(os::discard(start, pages(2)), Errc::not_committed, "commit"));
  EXPECT_EQ(marks(start, 2), "a-");
}

}  // namespace
}  // namespace pageledger::test

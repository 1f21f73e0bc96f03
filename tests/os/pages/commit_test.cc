#include "tests/os/pages/fixture.h"

namespace pageledger::test {
namespace {

using CommitTest = PageTest;

TEST_F(CommitTest, GivesZeroPagesWithTheAccess) {
  std::byte* start = reserved(pages(6));
  ASSERT_OK(os::commit(start + pages(1), pages(2)));
  ASSERT_OK(os::commit(start + pages(3), pages(1), Access::read));
  ASSERT_OK(os::commit(start + pages(4), pages(1), Access::none));
  EXPECT_EQ(marks(start, 6), "-000--");
  EXPECT_EQ(access_of(start, 6), "-wwr--");
  EXPECT_EQ(tracked(start, 6), "RCCCCR");
  EXPECT_TRUE(holds(tag, pages(6), pages(4)));
}

TEST_F(CommitTest, KeepsContentsAndSetsTheAccessOfCommittedPages) {
  std::byte* start = marked("abcd");
  must(os::uncommit(start + pages(1), pages(1)));
  ASSERT_OK(os::commit(start, pages(3), Access::none));
  EXPECT_EQ(marks(start, 4), "---d");
  ASSERT_OK(os::commit(start, pages(3), Access::read));
  EXPECT_EQ(marks(start, 4), "a0cd");
  EXPECT_EQ(access_of(start, 4), "rrrw");
}

TEST_F(CommitTest, TwiceCountsOnce) {
  std::byte* start = reserved(32 * mib);
  ASSERT_OK(os::commit(start, mib));
  EXPECT_TRUE(holds(tag, 32 * mib, mib));
  write_marks(start, "a");
  ASSERT_OK(os::commit(start, mib));
  EXPECT_TRUE(holds(tag, 32 * mib, mib));
  EXPECT_EQ(marks(start, 1), "a");
  ASSERT_OK(os::uncommit(start, 4 * mib));
  EXPECT_TRUE(holds(tag, 32 * mib, 0));
  ASSERT_OK(os::commit(start, mib));
  EXPECT_TRUE(holds(tag, 32 * mib, mib));
  ASSERT_OK(os::release(start, 32 * mib));
  EXPECT_TRUE(holds(tag, 0, 0));
  EXPECT_EQ(nmt::usage(tag).peak_committed, mib);
}

TEST_F(CommitTest, OverlappingCallsCountEachPageOnce) {
  constexpr std::size_t unit = 128 * kib;
  struct Step {
    bool commit;
    std::size_t first, count, committed;
  };
  std::byte* start = reserved(4 * mib);
  for (const Step step : {Step{true, 0, 4, 4}, Step{false, 1, 2, 2}, Step{true, 4, 2, 4},
                          Step{false, 0, 1, 3}, Step{true, 0, 3, 6}, Step{false, 0, 32, 0}}) {
    std::byte* address = start + step.first * unit;
    const std::size_t size = step.count * unit;
    ASSERT_OK(step.commit ? os::commit(address, size) : os::uncommit(address, size));
    EXPECT_TRUE(holds(tag, 4 * mib, step.committed * unit));
  }
  EXPECT_EQ(nmt::usage(tag).peak_committed, 768 * kib);
}

TEST_F(CommitTest, UncommitDropsContentsAndMemory) {
  std::byte* start = marked("abcd");
  ASSERT_OK(os::uncommit(start + pages(1), pages(2)));
  EXPECT_EQ(marks(start, 4), "a--d");
  EXPECT_EQ(residency(start, 4), "#..#");
  EXPECT_TRUE(kernel_holds(start + pages(1)));
  EXPECT_TRUE(holds(tag, pages(4), pages(2)));
  ASSERT_OK(os::commit(start, pages(4)));
  EXPECT_EQ(marks(start, 4), "a00d");
}

TEST_F(CommitTest, UncommitIsFineOnPagesThatAreNotCommitted) {
  std::byte* start = reserved(pages(2));
  EXPECT_OK(os::uncommit(start, pages(2)));
  EXPECT_TRUE(holds(tag, pages(2), 0));
}

TEST_F(CommitTest, EveryKindOfReservationReadsZeroAfterUncommit) {
  const os::Capabilities can = os::capabilities();
  for (const os::ReserveOptions& options : std::vector<os::ReserveOptions>{
           {.alignment = 2 * mib}, {.mappable = can.mappable}, {.uncharged = can.uncharged}}) {
    std::byte* start = reserved(granules(2) + pages(1), options);
    ASSERT_OK(os::commit(start, granules(2) + pages(1)));
    write_marks(start, "abc");
    ASSERT_OK(os::protect(start + pages(1), pages(1), Access::none));
    ASSERT_OK(os::uncommit(start, pages(2)));
    ASSERT_OK(os::commit(start, pages(3)));
    EXPECT_EQ(marks(start, 3), "00c");
  }
}

}  // namespace
}  // namespace pageledger::test

#include <atomic>
#include <thread>

#include "pageledger/nmt/limits.h"
#include "pageledger/os/stack.h"
#include "tests/os/pages/fixture.h"
#include "tests/support/scratch_file.h"

namespace pageledger::test {
namespace {

using PageLimitsTest = PageTest;

template <class T>
Verdict over_limit(const os::Result<T>& result) {
  return refused(result, Errc::limit_exceeded, "limit");
}

TEST_F(PageLimitsTest, OnlyNewPagesCountAndAnExactFitPasses) {
  nmt::set_limit(tag, pages(3));
  std::byte* start = reserved(mib);
  ASSERT_OK(os::commit(start, pages(2)));
  EXPECT_TRUE(over_limit(os::commit(start, pages(4), Access::read)));
  EXPECT_EQ(access_of(start, 4), "ww--");
  EXPECT_OK(os::commit(start, pages(3)));
  EXPECT_OK(os::commit(start, pages(3)));
  ASSERT_OK(os::uncommit(start, pages(1)));
  EXPECT_OK(os::commit(start + pages(3), pages(1)));
  EXPECT_EQ(nmt::usage(tag).peak_committed, pages(3));
}

TEST_F(PageLimitsTest, EveryCallThatCommitsIsChecked) {
  nmt::set_limit(tag, pages(1));
  EXPECT_TRUE(over_limit(os::reserve(pages(2), tag, {.access = Access::read})));
  EXPECT_TRUE(over_limit(os::reserve_large(2 * mib, tag)));
  EXPECT_TRUE(over_limit(os::allocate_stack(pages(1), tag)));
  EXPECT_TRUE(over_limit(os::SharedMemory::create("name", pages(2), tag)));
  os::SharedMemory memory = must(os::SharedMemory::create("name", mib, tag, {.committed = false}));
  EXPECT_TRUE(over_limit(memory.commit(0, pages(2))));
  EXPECT_EQ(nmt::usage(tag), nmt::Usage{});
  EXPECT_OK(memory.commit(0, pages(1)));
}

TEST_F(PageLimitsTest, ACallAcrossTwoTagsFailsWholeAndHoldsNothingBack) {
  std::byte* start = adjacent(other) - pages(2);
  nmt::set_limit(tag, pages(2));
  nmt::set_limit(other, pages(1));
  EXPECT_TRUE(over_limit(os::commit(start, pages(4))));
  EXPECT_EQ(access_of(start, 4), "----");
  EXPECT_OK(os::commit(start, pages(3)));
}

TEST_F(PageLimitsTest, MovingPagesChecksTheTagThatGetsThem) {
  std::byte* start = committed(pages(3));
  nmt::set_limit(other, pages(1));
  EXPECT_TRUE(over_limit(os::retag(start, pages(2), other)));
  EXPECT_TRUE(over_limit(os::split(start, pages(3), pages(1), tag, other)));
  EXPECT_TRUE(is_region(start, pages(3), pages(3), tag));
  EXPECT_OK(os::retag(start, pages(1), other));
  // The tag gives up one page and gets another.
  EXPECT_OK(os::split(start, pages(2), pages(1), tag, other));
}

TEST_F(PageLimitsTest, TheTotalsLimitIgnoresMovesBetweenTags) {
  std::byte* start = reserved(pages(3));
  const nmt::Usage total = nmt::total();
  nmt::set_total_limit(total.committed + total.heap_bytes + total.arena_bytes + pages(2));
  EXPECT_OK(os::commit(start, pages(2)));
  EXPECT_OK(os::retag(start, pages(3), other));
  EXPECT_TRUE(over_limit(os::commit(start, pages(3))));
  nmt::set_total_limit(nmt::no_limit);
}

TEST_F(PageLimitsTest, WhatAddsNoCommittedPagePassesEvenAboveTheLimit) {
  const ScratchFile file("a");
  std::byte* start = committed(pages(3));
  nmt::set_limit(tag, 0);
  EXPECT_OK(os::reserve(mib, tag));
  EXPECT_OK(os::map(file.path(), tag));
  EXPECT_OK(os::commit(start, pages(3)));
  EXPECT_OK(os::discard(start, pages(3)));
  EXPECT_OK(os::split(start, pages(3), pages(1), tag, tag));
  EXPECT_OK(os::uncommit(start, pages(1)));
  EXPECT_OK(os::release(start, pages(3)));
}

TEST_F(PageLimitsTest, RecordsCountAndAreNeverRefused) {
  nmt::set_limit(tag, pages(1));
  const nmt::Backing backing = nmt::record_backing("file", mib, tag);
  nmt::record_backing_commit(backing, 0, mib);
  EXPECT_TRUE(holds(tag, 0, mib));
  EXPECT_TRUE(over_limit(os::reserve(pages(1), tag, {.access = Access::read})));
  nmt::record_backing_close(backing);
  EXPECT_OK(os::reserve(pages(1), tag, {.access = Access::read}));
}

TEST_F(PageLimitsTest, ACallThatTheKernelRefusesHoldsNothingBack) {
  nmt::set_limit(tag, mib);
  const Placement taken = Placement::exactly(reserved(mib));
  EXPECT_FALSE(os::reserve(mib, tag, {.placement = taken, .access = Access::read}));
  EXPECT_OK(os::reserve(mib, tag, {.access = Access::read}));
}

TEST_F(PageLimitsTest, RacingThreadsGetExactlyTheLimit) {
  constexpr std::size_t thread_count = 4, each = 32;
  std::byte* start = reserved(pages(thread_count * each));
  nmt::set_limit(tag, pages(50));
  std::atomic<int> granted = 0;
  std::vector<std::thread> threads(thread_count);
  for (std::thread& thread : threads) {
    thread = std::thread([start, &granted] {
      for (std::size_t i = 0; i < each; ++i)
        granted += os::commit(start + pages(i), pages(1)) ? 1 : 0;
    });
    start += pages(each);
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(granted, 50);
  EXPECT_EQ(nmt::usage(tag).peak_committed, pages(50));
}

}  // namespace
}  // namespace pageledger::test

#include <atomic>
#include <thread>

#include "tests/os/pages/fixture.h"
#include "tests/support/scratch_file.h"

namespace pageledger::test {
namespace {

class PlacedViewTest : public PageTest {
 protected:
  void SetUp() override {
    if (!has_placeholders()) GTEST_SKIP() << no_placeholders;
    start = reserved(size, {.mappable = true});
    slot = start + unit;
  }

  os::Result<os::View> place(std::byte* address, Access access = Access::read) const {
    return os::map(file.path(), other,
                   {.access = access, .placement = Placement::exactly(address)});
  }

  static constexpr std::size_t unit = 256 * kib;
  static constexpr std::size_t size = 4 * unit;
  const ScratchFile file{pages_of("ab")};
  std::byte* start = nullptr;
  std::byte* slot = nullptr;
};

TEST_F(PlacedViewTest, BorrowsPagesAndGivesThemBack) {
  {
    const os::View view = must(place(slot));
    EXPECT_EQ(view.data(), slot);
    EXPECT_EQ(marks(slot - pages(1), 4), "-ab-");
    EXPECT_TRUE(holds(tag, size - pages(2), 0));
    EXPECT_TRUE(holds(other, pages(2), 0, pages(2)));
    EXPECT_TRUE(audit_is_clean());
  }
  EXPECT_EQ(marks(slot, 2), "--");
  EXPECT_TRUE(kernel_holds(slot));
  EXPECT_TRUE(is_region(start, size, 0, tag));
  ASSERT_OK(os::commit(start, size));
  EXPECT_EQ(marks(slot, 2), "00");
}

TEST_F(PlacedViewTest, TakesAnyPageAndAnyOffset) {
  std::byte* odd = slot + pages(1);
  const os::View first = must(
      os::map(file.path(), other, {.offset = pages(1) + 3, .placement = Placement::exactly(odd)}));
  const os::View second = must(place(odd + pages(1)));
  EXPECT_EQ(first.data(), odd + 3);
  EXPECT_EQ(marks(slot, 5), "-bab-");
  EXPECT_TRUE(audit_is_clean());
}

TEST_F(PlacedViewTest, LivesBesideCommittedPagesAndWhereSomeHaveBeen) {
  must(os::commit(start, size));
  write_marks(slot - pages(1), "x");
  write_marks(slot + unit, "y");
  must(os::uncommit(slot, unit));
  os::View view = must(place(slot));
  EXPECT_EQ(marks(slot - pages(1), 3) + marks(slot + unit, 1), "xaby");
  EXPECT_TRUE(audit_is_clean());
  ASSERT_OK(view.unmap());
  EXPECT_EQ(marks(slot - pages(1), 3) + marks(slot + unit, 1), "x--y");
}

TEST_F(PlacedViewTest, NeedsUncommittedPagesOfAMappableReservation) {
  must(os::commit(slot + pages(1), pages(1)));
  write_marks(slot, "-x");
  EXPECT_TRUE(refused(place(slot), Errc::address_taken, "commit"));
  EXPECT_EQ(marks(slot, 2), "-x");
  EXPECT_TRUE(refused(place(reserved(size)), Errc::address_taken, "mappable"));
  const os::View view = must(place(start));
  EXPECT_TRUE(refused(place(start + pages(1)), Errc::address_taken, "view"));
  must(os::release(start + 3 * unit, unit));
  EXPECT_TRUE(gave(place(start + 3 * unit - pages(1)), Errc::address_taken));
  EXPECT_TRUE(holds(other, pages(2), 0, pages(2)));
}

TEST_F(PlacedViewTest, KeepsItsReservationFromBeingChangedUnderIt) {
  const os::View view = must(place(slot));
  EXPECT_TRUE(refused(os::release(start, size), Errc::invalid_argument, "view"));
  EXPECT_TRUE(refused(os::commit(start, size), Errc::invalid_argument, "view"));
  EXPECT_TRUE(refused(os::uncommit(start, size), Errc::invalid_argument, "view"));
  ASSERT_OK(os::release(start, unit));
  ASSERT_OK(os::release(slot + pages(2), 3 * unit - pages(2)));
  EXPECT_EQ(marks(slot, 2), "ab");
}

TEST_F(PlacedViewTest, ReplaceShowsSomethingElseInTheSamePages) {
  const ScratchFile second(pages_of("wxyz"));
  os::View view = must(place(slot));
  ASSERT_OK(os::replace(view, second.path(), tag, {.offset = pages(1)}));
  EXPECT_EQ(marks(slot, 3), "xy-");
  EXPECT_TRUE(holds(tag, size, 0, pages(2)));
  EXPECT_TRUE(holds(other, 0, 0));

  ASSERT_OK(os::replace(view, must(os::SharedMemory::create("spare", pages(2), other)), other));
  EXPECT_EQ(access_of(slot, 2), "ww");
  EXPECT_TRUE(holds(other, pages(2), pages(2), pages(2)));

  ASSERT_OK(os::replace_handle(view, OpenFile(file.path(), false).handle(), other));
  EXPECT_EQ(marks(slot, 2), "ab");
  EXPECT_EQ(view.data(), slot);
  EXPECT_TRUE(holds(other, pages(2), 0, pages(2)));
  EXPECT_TRUE(audit_is_clean());
}

TEST_F(PlacedViewTest, AReplaceThatFailsKeepsTheOldView) {
  const ScratchFile small("x"), large(pages_of("xyz"));
  os::View view = must(place(slot, Access::read_write));
  write_marks(slot, "c");
  EXPECT_TRUE(gave(os::replace(view, small.path().parent_path() / "missing", tag), Errc::io));
  EXPECT_TRUE(refused(os::replace(view, small.path(), tag), Errc::invalid_argument, "end"));
  EXPECT_TRUE(refused(os::replace(view, large.path(), tag, {.size = pages(3)}),
                      Errc::invalid_argument, "pages|size"));
  EXPECT_TRUE(refused(os::replace(view, large.path(), tag, {.placement = Placement::hint(start)}),
                      Errc::invalid_argument, "lacement"));
  EXPECT_TRUE(gave(os::replace_handle(view, OpenFile(large.path(), false).handle(), tag,
                                      {.access = Access::read_write, .shared = true}),
                   Errc::denied));
  EXPECT_EQ(marks(slot, 2), "cb");
  EXPECT_TRUE(holds(other, pages(2), 0, pages(2)));

  os::View outside = must(os::map(file.path(), other)), empty;
  EXPECT_TRUE(
      refused(os::replace(outside, file.path(), tag), Errc::invalid_argument, "reservation"));
  EXPECT_TRUE(refused(os::replace(empty, file.path(), tag), Errc::invalid_argument));
}

TEST_F(PlacedViewTest, ResetShowsTheFileAgain) {
  os::View view = must(place(slot, Access::read_write));
  write_marks(slot, "xy");
  ASSERT_OK(view.reset_contents());
  EXPECT_EQ(marks(slot, 2), "ab");
  EXPECT_EQ(access_of(slot, 2), "ww");
}

TEST_F(PlacedViewTest, NoOtherThreadCanTakeThePagesMeanwhile) {
  std::atomic<bool> done = false;
  std::atomic<int> tries = 0;
  std::thread rival([&] {
    for (; !done; ++tries) EXPECT_TRUE(kernel_holds(slot));
  });
  while (tries == 0) std::this_thread::yield();
  for (int round = 0; round < 100; ++round) {
    os::Result<os::View> view = place(slot, Access::read_write);
    EXPECT_TRUE(view && os::replace(*view, file.path(), other) && view->reset_contents());
  }
  done = true;
  rival.join();
}

}  // namespace
}  // namespace pageledger::test

#include "tests/os/inspect/raw.h"
#include "tests/os/inspect/support.h"

namespace pageledger::test {
namespace {

TEST(Audit, AcceptsEveryStateAndAccess) {
  const os::Reservation pages = reserved(8 * unit, "States");
  for (int access = 0; access <= static_cast<int>(os::Access::read_write_execute); ++access) {
    must(os::commit(pages.data() + static_cast<std::size_t>(access + 1) * unit, unit,
                    static_cast<os::Access>(access)));
  }
  EXPECT_EQ(audit_lines(), "");
}

TEST(Audit, AcceptsGuardsOnCommittedAndReservedPages) {
  const os::Reservation pages = reserved(4 * unit, "Guards");
  must(os::commit(pages.data(), 2 * unit));
  must(os::create_stack_guard_pages(pages.data() + unit, 2 * unit));
  const os::Stack stack = must(os::allocate_stack(unit, nmt::tag("Guards")));
  EXPECT_EQ(audit_lines(), "");
  must(os::remove_stack_guard_pages(pages.data(), 4 * unit));
  EXPECT_EQ(audit_lines(), "");
}

TEST(Audit, AcceptsThreadStacksAndTheirGuards) {
  const auto check = [] {
    must(os::register_thread_stack(nmt::tag("Threads")));
    const os::StackBounds bounds = must(os::thread_stack());
    std::byte* guard = base::pointer_to(base::align_up(base::address_of(bounds.low), unit) + unit);
    must(os::create_stack_guard_pages(guard, unit));
    EXPECT_EQ(audit_lines(), "");
    os::unregister_thread_stack();
    EXPECT_EQ(audit_lines(), "");
    must(os::remove_stack_guard_pages(guard, unit));
  };
  check();
  std::thread(check).join();
}

TEST(Audit, AcceptsPartialReleasesAndAlignmentSlack) {
  std::byte* start = must(os::reserve(3 * unit, nmt::tag("Parts"),
                                      {.alignment = 16 * mib, .access = os::Access::read_write}));
  must(os::release(start + unit, unit));
  EXPECT_EQ(audit_lines(), "");
  must(os::release(start, unit));
  must(os::release(start + 2 * unit, unit));
}

TEST(Audit, AcceptsViewsAndLargePages) {
  const nmt::Tag tag = nmt::tag("Views");
  const ScratchFile file(std::string(unit + 100, 'x'), "audited");
  const os::View copy =
      must(os::map(file.path(), tag, {.offset = 7, .access = os::Access::read_write}));
  write_pages(copy.data(), 1);
  os::SharedMemory sparse =
      must(os::SharedMemory::create("s", 2 * unit, tag, {.committed = false}));
  const os::View shared = must(os::map(sparse, tag));
  must(sparse.commit(0, unit));
  const os::Reservation large(must(os::reserve_large(2 * mib, tag)).address, 2 * mib);
  EXPECT_TRUE(audit_is_clean());
}

TEST(Audit, AcceptsAViewInsideAReservation) {
  if (!os::capabilities().mappable) GTEST_SKIP() << "this system has no placeholders";
  const nmt::Tag tag = nmt::tag("Views");
  const os::Reservation pages = must(os::Reservation::create(4 * unit, tag, {.mappable = true}));
  const os::SharedMemory memory = must(os::SharedMemory::create("inside", unit, tag));
  os::View view =
      must(os::map(memory, tag, {.placement = os::Placement::exactly(pages.data() + unit)}));
  must(os::commit(pages.data() + 2 * unit, unit));
  EXPECT_EQ(audit_lines(), "");
  must(view.unmap());
  EXPECT_EQ(audit_lines(), "");
}

TEST(Audit, FindsPagesUnmappedBehindItsBack) {
  const os::Reservation pages = must(os::Reservation::create(
      2 * unit, nmt::tag("Gone\n"), {.placement = os::Placement::exactly(free_space())}));
  must(os::commit(pages.data(), unit));
  unmap_foreign(pages.data(), pages.size());
  EXPECT_EQ(audit_lines(),
            mismatch_line(pages.data(), unit,
                          "Gone\\x0a: committed read_write in the tracker, but not mapped in the "
                          "kernel") +
                mismatch_line(pages.data() + unit, unit,
                              "Gone\\x0a: reserved in the tracker, but not mapped in the kernel"));
  raw::map_at(pages.data(), pages.size());
}

TEST(Audit, FindsExactlyThePagesWhoseAccessChanged) {
  const os::Reservation pages = committed(4 * unit, "Code");
  raw::make_read_only(pages.data() + unit, os::page_size());
  EXPECT_EQ(audit_lines(),
            mismatch_line(pages.data() + unit, os::page_size(),
                          "Code: committed read_write in the tracker, but read in the kernel"));
  must(os::protect(pages.data(), pages.size(), os::Access::read));
  EXPECT_EQ(audit_lines(), "");
}

TEST(Audit, FindsCommitsAndUncommitsBehindItsBack) {
  const os::Reservation pages = reserved(4 * unit, "Heap");
  must(os::commit(pages.data(), unit));
  raw::uncommit(pages.data(), unit);
  raw::commit(pages.data() + 2 * unit, unit);
  const std::vector<os::Mismatch> found = must(os::audit());
  ASSERT_EQ(found.size(), 2U);
  EXPECT_EQ(found[0].base, base::address_of(pages.data()));
  EXPECT_TRUE(has(found[0].what, "Heap: committed read_write in the tracker, but "));
  EXPECT_EQ(found[1].base, base::address_of(pages.data() + 2 * unit));
  EXPECT_EQ(found[1].what, "Heap: reserved in the tracker, but read_write in the kernel");
}

TEST(Audit, FindsAChangedView) {
  const nmt::Tag tag = nmt::tag("Ring");
  const os::View view = must(os::map(must(os::SharedMemory::create("ring", unit, tag)), tag));
  raw::make_read_only(view.data(), unit);
  EXPECT_EQ(audit_lines(),
            mismatch_line(view.data(), unit,
                          "Ring: mapped read_write in the tracker, but read in the kernel"));
}

TEST(Audit, JoinsNeighboursThatDifferOnlyInTheTracker) {
  const os::Reservation pages = committed(2 * unit, "Joined");
  must(os::split(pages.data(), pages.size(), unit, nmt::tag("Joined"), nmt::tag("Joined")));
  raw::make_read_only(pages.data(), pages.size());
  EXPECT_EQ(audit_lines(),
            mismatch_line(pages.data(), pages.size(),
                          "Joined: committed read_write in the tracker, but read in the kernel"));
}

TEST(Audit, AsksOnlyThatARecordIsMapped) {
  std::byte* start = raw::map_at(free_space(), 2 * unit);
  nmt::record_reserve(start + 10, 2 * unit - 20, nmt::tag("Legacy"));
  nmt::record_commit(start + 10, unit);
  raw::make_read_only(start, unit);
  EXPECT_EQ(audit_lines(), "");

  nmt::record_uncommit(start, 2 * unit);
  unmap_foreign(start, 2 * unit);
  EXPECT_EQ(
      audit_lines(),
      mismatch_line(start + 10, 2 * unit - 20,
                    "Legacy: reserved (recorded) in the tracker, but not mapped in the kernel"));
  nmt::record_release(start, 2 * unit);
}

TEST(Audit, FindsRecordsAtBothEndsOfTheAddresses) {
  const os::Stack stack = must(os::allocate_stack(unit, nmt::tag("Ends")));
  const std::byte* low = base::pointer_to(1);
  const std::byte* high = base::pointer_to(UINTPTR_MAX - 100);
  nmt::record_reserve(low, 50, nmt::tag("Ends"));
  nmt::record_reserve(high, 50, nmt::tag("Ends"));
  const std::string what = "Ends: reserved (recorded) in the tracker, but not mapped in the kernel";
  EXPECT_EQ(audit_lines(), mismatch_line(low, 50, what) + mismatch_line(high, 50, what));
  nmt::record_release(low, 50);
  nmt::record_release(high, 50);
}

TEST(Audit, FindsTheRealMismatchAndNoOtherBesideBusyThreads) {
  if (is_emulated()) GTEST_SKIP() << "qemu's maps leave out a mapping while any part of it changes";
  const os::Reservation pages = committed(2 * unit, "Quiet");
  raw::make_read_only(pages.data(), unit);
  const std::string expected = audit_lines();
  ASSERT_NE(expected, "");
  const BusyThreads busy;
  for (int audits = 0; audits < 30 || busy.cycles() < 1000; ++audits) {
    ASSERT_EQ(audit_lines(), expected);
  }
}

}  // namespace
}  // namespace pageledger::test

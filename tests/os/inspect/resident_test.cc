// What os::inspect says of tags and regions.
#include <array>

#include "base/compiler.h"
#include "tests/os/inspect/raw.h"
#include "tests/os/inspect/support.h"
#include "tests/support/random.h"

namespace pageledger::test {
namespace {

std::optional<std::uint64_t> resident_now(std::string_view tag) {
  return os::inspect().resident(nmt::tag(tag));
}

TEST(Resident, IsShownBesideCommitted) {
  const os::Reservation pages = committed(256 * mib, "Sparse");
  write_pages(pages.data() + 100 * mib, 16 * mib);
  const nmt::Snapshot snapshot = os::inspect();
  EXPECT_EQ(snapshot.usage(nmt::tag("Sparse")).committed, 256 * mib);
  EXPECT_EQ(snapshot.resident(nmt::tag("Sparse")), 16 * mib);
  const std::string report = nmt::report(snapshot);
  EXPECT_TRUE(has(report, "Sparse (reserved=262144KB, committed=262144KB)"));
  EXPECT_TRUE(has(report, "(pages: resident=16384KB)"));
  EXPECT_EQ(nmt::snapshot().resident(nmt::tag("Sparse")), std::nullopt);
}

TEST(Resident, CountsTheTouchedPartOfAFiberStack) {
  const os::Stack stack = must(os::allocate_stack(mib, nmt::tag("Fiber")));
  write_pages(stack.bounds().high - 256 * kib, 256 * kib);
  const nmt::Snapshot snapshot = os::inspect();
  EXPECT_EQ(snapshot.resident(nmt::tag("Fiber")), 256 * kib);
  EXPECT_TRUE(has(nmt::report(snapshot), "(pages: resident=256KB)"));
}

PAGELEDGER_NOINLINE PAGELEDGER_NO_SANITIZE void use_stack() {
  std::array<volatile char, 256 * kib> locals;
  for (volatile char& byte : locals) byte = 1;
}

TEST(Resident, CountsTheTouchedPartOfAThreadStack) {
  const auto check = [] {
    must(os::register_thread_stack(nmt::tag("Worker")));
    use_stack();
    const nmt::Snapshot snapshot = os::inspect();
    EXPECT_GE(snapshot.resident(nmt::tag("Worker")), 256 * kib);
    EXPECT_LT(snapshot.resident(nmt::tag("Worker")), snapshot.usage(nmt::tag("Worker")).reserved);
    EXPECT_EQ(snapshot.usage(nmt::tag("Worker")).committed, 0U);
    os::unregister_thread_stack();
  };
  check();
  std::thread(check).join();
}

TEST(Resident, FollowsDiscardAndUncommit) {
  const os::Reservation pages = committed(4 * mib, "Shrinking");
  write_pages(pages.data(), pages.size());
  must(os::discard(pages.data(), mib));
  EXPECT_EQ(resident_now("Shrinking"), 3 * mib);
  must(os::uncommit(pages.data() + 3 * mib, mib));
  EXPECT_EQ(resident_now("Shrinking"), 2 * mib);
}

TEST(Resident, LeavesOutPagesThatWereOnlyRead) {
  if (raw::reading_takes_memory) GTEST_SKIP() << "this system has no shared zero page";
  const os::Reservation pages = committed(8 * mib, "Read");
  must(os::retag(pages.data() + 6 * mib, 2 * mib, nmt::tag("Read too")));
  read_pages(pages.data(), pages.size());
  write_pages(pages.data() + 5 * mib, 2 * mib);
  EXPECT_EQ(resident_now("Read"), mib);
  EXPECT_EQ(resident_now("Read too"), mib);
}

TEST(Resident, LeavesOutFilePagesThatAreOnlyCached) {
  const ScratchFile file(std::string(4 * mib, 'x'), "cached");
  const os::View view = must(os::map(file.path(), nmt::tag("File")));
  EXPECT_EQ(resident_now("File"), 0U);
  read_pages(view.data(), view.size());
  EXPECT_EQ(resident_now("File"), 4 * mib);
}

TEST(Resident, CountsSharedMemoryInEachViewThatHasTouchedIt) {
  const nmt::Tag tag = nmt::tag("Mirror");
  const os::SharedMemory memory = must(os::SharedMemory::create("mirror", mib, tag));
  const os::View first = must(os::map(memory, tag));
  const os::View second = must(os::map(memory, tag));
  write_pages(first.data(), mib);
  EXPECT_EQ(resident_now("Mirror"), mib);
  read_pages(second.data(), mib);
  EXPECT_EQ(resident_now("Mirror"), 2 * mib);
  EXPECT_EQ(nmt::usage(tag).committed, mib);
}

TEST(Resident, CountsOnlyTheBytesThatARecordNames) {
  std::byte* start = map_foreign(unit);
  write_pages(start, unit);
  nmt::record_reserve(start + 100, 5000, nmt::tag("Odd"));
  nmt::record_reserve(start + 5100, 11, nmt::tag("Odder"));
  EXPECT_EQ(resident_now("Odd"), 5000U);
  EXPECT_EQ(resident_now("Odder"), 11U);
  nmt::record_release(start, unit);
  unmap_foreign(start, unit);
}

TEST(Resident, IsExactForEachRegionOfOneMapping) {
  constexpr std::size_t regions = 300;
  const std::size_t page = os::page_size();
  const std::size_t region_size = 8 * page;
  const os::Reservation pages = committed(regions * region_size, "Even");
  Random random(4);
  std::vector<std::uint64_t> expected(regions);
  for (std::size_t offset = 0; offset < pages.size(); offset += page) {
    if (offset % (2 * region_size) == region_size) {
      must(os::retag(pages.data() + offset, region_size, nmt::tag("Uneven")));
    }
    if (random.one_in(8)) {
      must(os::create_stack_guard_pages(pages.data() + offset, page));
    } else if (random.one_in(2)) {
      write_pages(pages.data() + offset, page);
      expected[offset / region_size] += page;
    }
  }

  const nmt::Snapshot snapshot = os::inspect();
  std::vector<std::uint64_t> measured;
  for (const nmt::RegionRow& region : data_of(snapshot).regions) {
    if (!base::Range::sized(pages.data(), pages.size()).contains(region.range)) continue;
    measured.push_back(region.residency.value().resident);
    EXPECT_EQ(region.residency.value().swapped, 0U);
  }
  EXPECT_EQ(measured, expected);
}

TEST(Resident, IsFoundInAHugeReservation) {
  // Wine and qemu keep a byte or more for each reserved page.
  const os::Reservation pages = reserved(16384 * mib, "Huge");
  for (const std::size_t offset : {std::size_t{0}, 9000 * mib, pages.size() - mib}) {
    must(os::commit(pages.data() + offset, mib));
    write_pages(pages.data() + offset, mib);
  }
  EXPECT_EQ(resident_now("Huge"), 3 * mib);
  EXPECT_EQ(audit_lines(), "");
}

TEST(Resident, StaysExactBesideBusyThreads) {
  const os::Reservation pages = committed(2 * mib, "Calm");
  write_pages(pages.data() + unit, mib);
  const BusyThreads busy;
  for (int inspections = 0; inspections < 10 || busy.cycles() < 300; ++inspections) {
    ASSERT_TRUE(is_near(resident_now("Calm").value_or(0), mib, unit));
  }
}

}  // namespace
}  // namespace pageledger::test

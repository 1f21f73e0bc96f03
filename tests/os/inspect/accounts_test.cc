// Booking a measurement that is made up, since a test can neither swap pages nor bill page tables.
#include "os/inspect/accounts.h"

#include "base/allocator/granules.h"
#include "tests/os/inspect/support.h"

namespace pageledger::test {
namespace {

TEST(Accounts, BookSwappedBytesToRegionsTagsAndTheProcess) {
  const std::uintptr_t start = base::address_of(free_space());
  const auto slot = [start](std::size_t index) {
    return base::Range::sized(start + index * unit, unit);
  };
  nmt::SnapshotData data;
  data.tags.resize(2);
  data.regions.resize(2);
  for (std::size_t index = 0; index < 2; ++index) {
    data.regions[index].range = slot(index);
    data.regions[index].tag = 1;
  }
  os::Measurement measurement;
  measurement.mappings.emplace_back().range = base::Range::sized(start, 3 * unit);
  measurement.parts = {{slot(0), 1, 10}, {slot(1), 2, 20}, {slot(2), 4, 40}};
  measurement.resident_elsewhere = 8;
  os::book_measurement(measurement, os::Claims({slot(0), slot(1)}), data);

  EXPECT_EQ(data.regions[1].residency.value().swapped, 20U);
  EXPECT_EQ(data.tags[1].residency.value().swapped, 30U);
  EXPECT_EQ(data.mappings.at(0).residency.swapped, 70U);
  const nmt::ProcessMemory& process = data.process.value();
  EXPECT_EQ(process.swapped, 70U);
  EXPECT_EQ(process.tracked_pages, 3U);
  EXPECT_EQ(process.untracked, 12U);
  EXPECT_EQ(process.rss, 15U);
}

TEST(Claims, FindTheAllocatorBeyondAnyStretchOfOtherAddresses) {
  if (sanitized) GTEST_SKIP() << "the sanitizer's malloc serves the tagged heap";
  void* block = os::malloc(100, nmt::tag("Far"));
  const std::uintptr_t first = base::allocator::end_of_first_owner({1, UINTPTR_MAX});
  EXPECT_LE(first, base::address_of(block));
  EXPECT_TRUE(base::allocator::owns(first) && !base::allocator::owns(first - 1));
  const std::uintptr_t end = base::allocator::end_of_first_owner({first, UINTPTR_MAX});
  EXPECT_TRUE(base::allocator::owns(end - 1) && !base::allocator::owns(end));
  EXPECT_EQ(base::allocator::end_of_first_owner({1, first - 5}), first - 5);
  os::free(block);
}

}  // namespace
}  // namespace pageledger::test

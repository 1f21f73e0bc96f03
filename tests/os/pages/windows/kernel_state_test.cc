#include <windows.h>

#include "tests/os/pages/fixture.h"
#include "tests/support/scratch_file.h"

namespace pageledger::test {
namespace {

using KernelStateTest = PageTest;

MEMORY_BASIC_INFORMATION query(const void* address) {
  MEMORY_BASIC_INFORMATION region = {};
  EXPECT_NE(VirtualQuery(address, &region, sizeof region), 0U);
  return region;
}

TEST_F(KernelStateTest, CapabilitiesAreThoseOfWindows) {
  const os::Capabilities can = os::capabilities();
  EXPECT_EQ(can.allocation_granularity, 64 * kib);
  EXPECT_EQ(can.large_page_sizes[0], GetLargePageMinimum());
  EXPECT_FALSE(can.partial_release || can.uncharged || can.shared_uncommit || can.mapping_names);
}

TEST_F(KernelStateTest, OnlyCommittedPagesTakeTheCharge) {
  std::byte* start = committed(pages(4));
  must(os::commit(start, pages(1), Access::none));
  must(os::uncommit(start + pages(1), pages(1)));
  must(os::release(start + pages(2), pages(1)));
  EXPECT_EQ(query(start).State, DWORD{MEM_COMMIT});
  EXPECT_EQ(query(start + pages(1)).State, DWORD{MEM_RESERVE});
  EXPECT_EQ(query(start + pages(2)).State, DWORD{MEM_RESERVE});
}

TEST_F(KernelStateTest, ACommitThatFailsInItsSecondAllocationIsUndoneInTheFirst) {
  std::byte* edge = adjacent(other);
  must(os::commit(edge - pages(1), pages(1)));
  write_marks(edge - pages(1), "a");
  ASSERT_TRUE(VirtualFree(edge, 0, MEM_RELEASE));
  const os::Status status = os::commit(edge - pages(2), pages(3), Access::read);
  ASSERT_EQ(VirtualAlloc(edge, adjacent_size, MEM_RESERVE, PAGE_NOACCESS), edge);

  ASSERT_FALSE(status);
  EXPECT_NE(status.error().native, 0);
  EXPECT_FALSE(status.error().partial);
  EXPECT_EQ(marks(edge - pages(2), 3) + access_of(edge - pages(2), 3), "-a--w-");
  EXPECT_TRUE(holds(tag, adjacent_size, pages(1)));
  EXPECT_TRUE(holds(other, adjacent_size, 0));
}

TEST_F(KernelStateTest, ThePiecesOfOneGranuleGoBackTogether) {
  if (!has_placeholders()) GTEST_SKIP() << no_placeholders;
  const ScratchFile file(pages_of("a"));
  std::byte* start = reserved(granules(2), {.mappable = true});
  os::View view = must(os::map(file.path(), other, {.placement = Placement::exactly(start)}));
  must(os::release(start + pages(1), granules(2) - pages(1)));
  EXPECT_EQ(query(start + pages(1)).State, DWORD{MEM_RESERVE});
  must(view.unmap());
  must(os::release(start, pages(1)));
  EXPECT_EQ(query(start).State, DWORD{MEM_FREE});
  EXPECT_EQ(query(start + granules(1)).State, DWORD{MEM_FREE});
}

TEST_F(KernelStateTest, AViewAndCommittedPagesCannotShareAGranule) {
  if (!has_placeholders()) GTEST_SKIP() << no_placeholders;
  const ScratchFile file(pages_of("a"));
  std::byte* start = reserved(granules(1), {.mappable = true});
  const os::MapOptions inside = {.placement = Placement::exactly(start + pages(2))};
  must(os::commit(start, pages(1)));
  EXPECT_FALSE(os::map(file.path(), other, inside));
  must(os::uncommit(start, pages(1)));
  const os::View view = must(os::map(file.path(), other, inside));
  EXPECT_EQ(marks(start, 3), "--a");
}

}  // namespace
}  // namespace pageledger::test

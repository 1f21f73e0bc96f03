#include "tests/os/pages/fixture.h"

namespace pageledger::test {
namespace {

using ReserveTest = PageTest;

TEST_F(ReserveTest, TakesAddressSpaceOnly) {
  std::byte* start = reserved(pages(3));
  EXPECT_EQ(address_of(start) % granules(1), 0U);
  EXPECT_TRUE(holds(tag, pages(3), 0));
  EXPECT_TRUE(kernel_holds(start + pages(2)));
  EXPECT_EQ(marks(start, 3), "---");
  EXPECT_TRUE(is_region(start, pages(3), 0, tag));
}

TEST_F(ReserveTest, WithAnAccessAlsoCommits) {
  std::byte* writable = reserved(pages(2), {.access = Access::read_write});
  std::byte* read_only = reserved(pages(1), {.access = Access::read});
  EXPECT_TRUE(holds(tag, pages(3), pages(3)));
  EXPECT_EQ(marks(writable, 2) + marks(read_only, 1), "000");
  EXPECT_EQ(access_of(writable, 2) + access_of(read_only, 1), "wwr");
}

TEST_F(ReserveTest, AlignedCountsOnlyWhatWasAskedForAndLeavesNothingBehind) {
  std::byte* start = reserved(mib, {.alignment = 16 * mib});
  EXPECT_EQ(address_of(start) % (16 * mib), 0U);
  EXPECT_TRUE(holds(tag, mib, 0));
  EXPECT_EQ(tracked(start - pages(1), 2) + tracked(start + mib - pages(1), 2), ".RR.");
  ASSERT_OK(os::release(start, mib));
  EXPECT_TRUE(holds(tag, 0, 0));
  EXPECT_FALSE(kernel_holds(start));
  EXPECT_FALSE(kernel_holds(start + mib - 1));
  EXPECT_EQ(retained_bytes(), 0U);
}

TEST_F(ReserveTest, AlignedAndCommittedCommitsNoSlack) {
  std::byte* start = reserved(pages(2), {.alignment = 4 * mib, .access = Access::read_write});
  EXPECT_EQ(address_of(start) % (4 * mib), 0U);
  EXPECT_EQ(access_of(start, 2), "ww");
  EXPECT_TRUE(holds(tag, pages(2), pages(2)));
  EXPECT_EQ(nmt::usage(tag).peak_committed, pages(2));
}

TEST_F(ReserveTest, EveryPowerOfTwoIsAnAlignment) {
  for (std::size_t alignment = 1; alignment <= 64 * mib; alignment *= 2) {
    const std::byte* start = reserved(pages(1), {.alignment = alignment});
    EXPECT_EQ(address_of(start) % std::max(alignment, granules(1)), 0U) << alignment;
  }
}

TEST_F(ReserveTest, AlignsAnAddressInside) {
  for (const std::size_t offset : {granules(1), granules(3), 2 * mib, 2 * mib + granules(1)}) {
    std::byte* start = reserved(4 * mib, {.alignment = 2 * mib, .alignment_offset = offset});
    EXPECT_EQ(address_of(start + offset) % (2 * mib), 0U) << offset;
    EXPECT_TRUE(is_region(start, 4 * mib, 0, tag));
  }
}

TEST_F(ReserveTest, UnchargedPagesStillCountAsCommitted) {
  if (!os::capabilities().uncharged) {
    EXPECT_TRUE(refused(os::reserve(mib, tag, {.uncharged = true}), Errc::unsupported, "charge"));
    return;
  }
  std::byte* start = reserved(pages(4), {.uncharged = true});
  ASSERT_OK(os::commit(start, pages(2)));
  EXPECT_EQ(access_of(start, 4), "ww--");
  EXPECT_TRUE(holds(tag, pages(4), pages(2)));
}

TEST_F(ReserveTest, MoreThanTheAddressSpaceIsOutOfMemory) {
  for (const std::size_t alignment : {std::size_t{0}, 16 * mib}) {
    for (const std::size_t size : {SIZE_MAX / 4 + 1, SIZE_MAX - granules(1) + 1}) {
      EXPECT_TRUE(gave(os::reserve(size, tag, {.alignment = alignment}), Errc::out_of_memory))
          << size << " aligned to " << alignment;
    }
  }
  EXPECT_TRUE(holds(tag, 0, 0));
}

TEST_F(ReserveTest, NoKindCountsUnderUnknown) {
  const nmt::Usage unknown = nmt::usage({});
  std::byte* space = free_space();
  const std::vector<os::ReserveOptions> kinds = {
      {},
      {.alignment = 4 * mib},
      {.alignment = 4 * mib, .access = Access::read_write, .alignment_offset = granules(1)},
      {.placement = Placement::exactly(space)},
      {.placement = Placement::hint(space)},
      {.placement = Placement::hint(space + 8 * mib), .access = Access::read_execute},
      {.alignment = 2 * mib, .placement = Placement::within(space, space + 32 * mib)},
      {.access = Access::read_write, .mappable = has_placeholders()},
      {.uncharged = os::capabilities().uncharged},
      {.numa = os::capabilities().numa_nodes != 0 ? os::Numa::on(0) : os::Numa::any()},
  };
  for (const os::ReserveOptions& options : kinds) reserved(mib, options);
  EXPECT_TRUE(holds(tag, kinds.size() * mib, 3 * mib));
  ASSERT_OK(os::reserve_large(2 * mib, tag));
  const os::Stack stack = must(os::allocate_stack(mib, tag));
  EXPECT_EQ(nmt::usage({}), unknown);
}

TEST_F(ReserveTest, RefusesABadSize) {
  EXPECT_TRUE(refused(os::reserve(0, tag), Errc::invalid_argument, "0|zero"));
  EXPECT_TRUE(refused(os::reserve(pages(1) + 1, tag), Errc::invalid_argument, "page size"));
  EXPECT_TRUE(refused(os::reserve(SIZE_MAX, tag), Errc::invalid_argument, "page size"));
  EXPECT_TRUE(holds(tag, 0, 0));
}

TEST_F(ReserveTest, RefusesBadOptions) {
  const auto refuses = [this](const os::ReserveOptions& options, std::string_view words) {
    return refused(os::reserve(mib, tag, options), Errc::invalid_argument, words);
  };
  EXPECT_TRUE(refuses({.alignment = 3 * mib}, "power of two"));
  EXPECT_TRUE(refuses({.alignment = mib, .alignment_offset = 100}, "offset"));
  EXPECT_TRUE(refuses({.access = static_cast<Access>(99)}, "ccess"));
  EXPECT_TRUE(refuses({.placement = {.kind = static_cast<Placement::Kind>(99)}}, "lacement"));
  EXPECT_TRUE(holds(tag, 0, 0));
}

}  // namespace
}  // namespace pageledger::test

#include "tests/os/pages/fixture.h"

namespace pageledger::test {
namespace {

using RegionsTest = PageTest;

TEST_F(RegionsTest, AreFoundFromAnyOfTheirBytes) {
  std::byte* start = reserved(pages(4), {.placement = Placement::exactly(free_space())});
  must(os::commit(start + pages(1), pages(1)));
  must(os::commit(start + pages(3), pages(1), Access::read));
  for (const std::size_t offset : {std::size_t{0}, pages(1) + 1, pages(2), pages(4) - 1}) {
    const nmt::Region region = nmt::find_region(start + offset).value();
    EXPECT_EQ(region.base, address_of(start));
    EXPECT_EQ(region.size, pages(4));
    EXPECT_EQ(region.committed, pages(2));
  }
  EXPECT_FALSE(nmt::find_region(start - 1));
  EXPECT_FALSE(nmt::find_region(start + pages(4)));
  EXPECT_FALSE(nmt::find_region(nullptr));
  EXPECT_FALSE(nmt::find_region(base::pointer_to(UINTPTR_MAX)));
}

TEST_F(RegionsTest, TheWalkShowsRegionsAndTheirCommittedPiecesInOrder) {
  std::byte* start = committed(pages(9));
  must(os::protect(start + pages(2), pages(1), Access::read));
  must(os::create_stack_guard_pages(start + pages(1), pages(1)));
  must(os::uncommit(start + pages(3), pages(1)));
  must(os::retag(start + pages(5), pages(1), other));
  must(os::release(start + pages(6), pages(1)));

  const auto extent = [&](std::uintptr_t base, std::size_t size) {
    return std::to_string((base - address_of(start)) / pages(1)) + '+' +
           std::to_string(size / pages(1));
  };
  std::string walk;
  nmt::for_each_region([&](const nmt::Region& region) {
    if (region.tag != tag && region.tag != other) return;
    walk += extent(region.base, region.size) + ':';
    nmt::for_each_committed_piece(region, [&](const nmt::CommittedPiece& piece) {
      walk += ' ' + extent(piece.base, piece.size) + ' ' + os::name(piece.access);
    });
    walk += '\n';
  });
  EXPECT_EQ(walk,
            "0+5: 0+2 read_write 2+1 read 4+1 read_write\n"
            "5+1: 5+1 read_write\n"
            "7+2: 7+2 read_write\n");
}

TEST_F(RegionsTest, TheNextOneIsCutToBeginWhereAsked) {
  const std::uintptr_t start = address_of(committed(pages(3)));
  const nmt::Region rest = nmt::next_region(start + pages(1)).value();
  EXPECT_EQ(rest.base, start + pages(1));
  EXPECT_EQ(rest.size, pages(2));
  EXPECT_EQ(rest.committed, pages(2));
  EXPECT_FALSE(nmt::next_committed_piece(rest, start + pages(3)));
  EXPECT_FALSE(nmt::next_region(UINTPTR_MAX));
}

}  // namespace
}  // namespace pageledger::test

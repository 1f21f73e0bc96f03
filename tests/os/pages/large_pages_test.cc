#include "tests/os/pages/fixture.h"

namespace pageledger::test {
namespace {

class LargePagesTest : public PageTest {
 protected:
  const os::Capabilities can = os::capabilities();
  const std::size_t size = can.large_page_sizes[0] != 0 ? can.large_page_sizes[0] : 2 * mib;
};

TEST_F(LargePagesTest, SayWhatWasGranted) {
  using Kind = os::LargePages::Kind;
  const os::LargePages granted = must(os::reserve_large(2 * size, tag));
  if (granted.kind == Kind::explicit_pages) {
    EXPECT_EQ(granted.page_size, can.large_page_sizes[0]);
  } else if (can.transparent_huge_page_size != 0) {
    EXPECT_EQ(granted.kind, Kind::transparent);
    EXPECT_EQ(granted.page_size, can.transparent_huge_page_size);
  } else {
    EXPECT_EQ(granted.kind, Kind::ordinary);
    EXPECT_EQ(granted.page_size, pages(1));
  }
  EXPECT_EQ(address_of(granted.address) % granted.page_size, 0U);
  EXPECT_TRUE(is_region(granted.address, 2 * size, 2 * size, tag));
  EXPECT_EQ(access_of(granted.address, 1) + marks(granted.address + 2 * size - pages(1), 1), "w0");
}

TEST_F(LargePagesTest, WithoutTheFallbackTheRefusalIsAnError) {
  const os::Result<os::LargePages> granted = os::reserve_large(size, tag, {.fallback = false});
  if (granted) {
    EXPECT_EQ(granted->kind, os::LargePages::Kind::explicit_pages);
    GTEST_SKIP() << "this machine has large pages to give, so there is no refusal to see";
  }
  const Errc code = granted.error().code;
  const bool offered = can.large_page_sizes[0] != 0;
  EXPECT_TRUE(code == Errc::unsupported ||
              (offered && (code == Errc::out_of_memory || code == Errc::denied)))
      << text_of(granted.error());
  EXPECT_TRUE(gave(granted, code, "large|huge"));
  EXPECT_TRUE(holds(tag, 0, 0));
  EXPECT_EQ(nmt::usage(tag).peak_committed, 0U);
}

TEST_F(LargePagesTest, TheFallbackKeepsAccessAndPlacement) {
  std::byte* space = free_space();
  const os::LargePageOptions options = {.access = Access::read,
                                        .placement = Placement::exactly(space)};
  EXPECT_EQ(must(os::reserve_large(size, tag, options)).address, space);
  EXPECT_EQ(access_of(space, 1), "r");
  EXPECT_TRUE(gave(os::reserve_large(size, tag, options), Errc::address_taken));
  EXPECT_TRUE(holds(tag, size, size));
}

TEST_F(LargePagesTest, RefuseSizesThatDoNotSuit) {
  EXPECT_TRUE(refused(os::reserve_large(0, tag), Errc::invalid_argument, "0|zero"));
  EXPECT_TRUE(refused(os::reserve_large(size + 1, tag), Errc::invalid_argument, "page size"));
  EXPECT_FALSE(os::reserve_large(3 * size, tag, {.page_size = 3 * size, .fallback = false}));
  if (can.large_page_sizes[0] != 0) {
    EXPECT_TRUE(refused(os::reserve_large(size + pages(1), tag), Errc::invalid_argument, "large"));
  }
  EXPECT_TRUE(holds(tag, 0, 0));
}

}  // namespace
}  // namespace pageledger::test

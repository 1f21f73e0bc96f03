#include <algorithm>

#include "base/range.h"
#include "tests/os/heap/fixture.h"
#include "tests/support/system.h"

namespace pageledger::test {
namespace {

using Trim = HeapTest;

std::size_t resident_among(const std::vector<const std::byte*>& page_starts) {
  std::size_t count = 0;
  for (const std::byte* page : page_starts) count += is_resident(page) ? 1U : 0U;
  return pages(count);
}

// Frees nearly all of 64 MiB, on this thread or on one that then exits.
void expect_trim_gives_back(bool freed_by_exited_thread) {
  std::vector<Block> blocks;
  std::vector<const std::byte*> page_starts;
  const auto fill_and_thin_out = [&] {
    blocks = make_blocks(64 * kib, with_header, 1000, fresh_tag());
    for (Block& block : blocks) {
      block.fill();
      const std::byte* page =
          base::pointer_to(base::align_down(base::address_of(block.data()), pages(1)));
      if (page_starts.empty() || page_starts.back() != page) page_starts.push_back(page);
    }
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      if (i % 4096 != 0) blocks[i].free();
    }
  };
  freed_by_exited_thread ? std::thread(fill_and_thin_out).join() : fill_and_thin_out();
  std::sort(page_starts.begin(), page_starts.end());
  page_starts.erase(std::unique(page_starts.begin(), page_starts.end()), page_starts.end());

  const std::size_t before = resident_among(page_starts);
  const std::uint64_t reported = os::trim();
  const std::size_t after = resident_among(page_starts);
  EXPECT_LT(after, 8 * mib);
  if (!emulates_larger_pages()) {
    EXPECT_NEAR(static_cast<double>(reported), static_cast<double>(before - after), 4 * mib);
    EXPECT_LT(os::trim(), 2 * mib);
  }
  for (const Block& block : blocks) ASSERT_TRUE(!block || block.intact());
}

constexpr const char* no_trimming = "the sanitizer's allocator stands in for mimalloc";

TEST(TrimDeathTest, GivesFreeMemoryBackAndSaysHowMuch) {
  if (sanitized) GTEST_SKIP() << no_trimming;
  in_child([] { expect_trim_gives_back(false); });
}

TEST(TrimDeathTest, GivesBackWhatAnExitedThreadLeft) {
  if (sanitized) GTEST_SKIP() << no_trimming;
  in_child([] { expect_trim_gives_back(true); });
}

TEST_F(Trim, DisturbsNoBlockFigureOrThread) {
  const Background busy([&] {
    std::vector<Block> blocks = make_blocks(50, sized, 700, other);
    for (Block& block : blocks) block.fill();
    for (const Block& block : blocks) ASSERT_TRUE(block.intact());
  });
  Block block(with_header, 100'000, tag);
  block.fill();
  const nmt::Usage before = nmt::usage(tag);
  set_last_error(EINTR);
  for (int i = 0; i < 50; ++i) os::trim();
  EXPECT_TRUE(last_error_is(EINTR));
  EXPECT_TRUE(block.intact() && nmt::usage(tag) == before);
}

}  // namespace
}  // namespace pageledger::test

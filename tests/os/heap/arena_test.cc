#include <cstring>

#include "pageledger/nmt/report.h"
#include "tests/os/heap/fixture.h"
#include "tests/support/random.h"

namespace pageledger::test {
namespace {

using Arenas = HeapTest;

TEST_F(Arenas, CountTheirChunksAsArenaBytesOnly) {
  {
    os::Arena first(tag, 1024);
    os::Arena second(tag, 8192);
    EXPECT_TRUE((nmt::usage(tag) == nmt::Usage{.arenas = 2}));
    ASSERT_TRUE(first.allocate(10) && second.allocate(10));
    EXPECT_EQ(first.chunk_bytes(), 1024U);
    EXPECT_TRUE((nmt::usage(tag) ==
                 nmt::Usage{.arena_bytes = 9216, .arenas = 2, .peak_arena_bytes = 9216}));
    EXPECT_NE(nmt::report(nmt::snapshot()).find("(arena=9KB #2) (at peak)"), std::string::npos);
  }
  EXPECT_TRUE((nmt::usage(tag) == nmt::Usage{.peak_arena_bytes = 9216}));
}

TEST_F(Arenas, BumpAPointer) {
  os::Arena arena(tag);
  auto* first = static_cast<std::byte*>(arena.allocate(3, 1));
  EXPECT_EQ(arena.allocate(2, 1), first + 3);
  EXPECT_EQ(arena.allocate(8, 8), first + 8);
  EXPECT_EQ(arena.allocate(1), first + 16);
}

TEST_F(Arenas, DoubleTheirChunksUpToAMebibyte) {
  os::Arena arena(tag);
  std::vector<std::size_t> chunks;
  while (chunks.size() < 11) {
    const std::size_t before = arena.chunk_bytes();
    ASSERT_TRUE(arena.allocate(1000));
    if (arena.chunk_bytes() != before) chunks.push_back((arena.chunk_bytes() - before) / kib);
  }
  EXPECT_EQ(chunks, (std::vector<std::size_t>{4, 8, 16, 32, 64, 128, 256, 512, 1024, 1024, 1024}));
}

TEST_F(Arenas, GiveAlignedBlocksThatKeepApart) {
  Random random(1);
  for (const std::size_t first_chunk_size : {0U, 1U, 100U, 4096U}) {
    os::Arena arena(tag, first_chunk_size);
    std::vector<std::string_view> blocks;
    for (int i = 0; i < 500; ++i) {
      const std::size_t size = random.below(random.one_in(50) ? 100'000 : 100);
      const std::size_t alignment = std::size_t{1} << random.below(random.one_in(10) ? 17 : 6);
      void* block = arena.allocate(size, alignment);
      ASSERT_TRUE(block != nullptr && is_aligned(block, alignment));
      blocks.emplace_back(static_cast<char*>(std::memset(block, i % 100, size)), size);
    }
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      ASSERT_TRUE(blocks[i] == std::string(blocks[i].size(), static_cast<char>(i % 100))) << i;
    }
  }
}

TEST_F(Arenas, GiveUniquePointersForSizeZero) {
  os::Arena arena(tag);
  void* first = arena.allocate(0, 1);
  EXPECT_NE(first, nullptr);
  EXPECT_NE(arena.allocate(0, 1), first);
}

TEST_F(Arenas, RewindToNestedMarks) {
  os::Arena arena(tag);
  char* kept = std::strcpy(static_cast<char*>(arena.allocate(5)), "kept");
  const os::Arena::Mark outer = arena.mark();
  void* after_outer = arena.allocate(100);
  ASSERT_TRUE(arena.allocate(50'000));
  const std::size_t bytes_at_inner = arena.chunk_bytes();
  const os::Arena::Mark inner = arena.mark();
  ASSERT_TRUE(arena.allocate(3 * mib));
  const std::size_t most = arena.chunk_bytes();

  arena.rewind(inner);
  EXPECT_EQ(nmt::usage(tag).arena_bytes, bytes_at_inner);
  for (int again = 0; again < 2; ++again) {
    arena.rewind(outer);
    EXPECT_EQ(nmt::usage(tag).arena_bytes, 4096U);
    EXPECT_EQ(arena.allocate(100), after_outer);
  }
  EXPECT_STREQ(kept, "kept");
  EXPECT_EQ(nmt::usage(tag).peak_arena_bytes, most);
}

TEST_F(Arenas, StartAfreshAfterAReset) {
  os::Arena arena(tag);
  const os::Arena::Mark start = arena.mark();
  ASSERT_TRUE(arena.allocate(mib));
  arena.reset();
  EXPECT_EQ(nmt::usage(tag).arena_bytes, 0U);
  ASSERT_TRUE(arena.allocate(1));
  EXPECT_EQ(nmt::usage(tag).arena_bytes, 4096U);
  arena.rewind(start);
  EXPECT_EQ(arena.chunk_bytes(), 0U);
}

TEST_F(Arenas, RefuseBadRequestsAndGoOn) {
  os::Arena arena(tag);
  for (int has_chunk = 0; has_chunk < 2; ++has_chunk) {
    const nmt::Usage before = nmt::usage(tag);
    for (const std::size_t size : {SIZE_MAX, SIZE_MAX - 15, SIZE_MAX - 64, 1024 * 1024 * gib}) {
      EXPECT_FAILS(arena.allocate(size), ENOMEM) << size;
    }
    EXPECT_FAILS(arena.allocate(1, SIZE_MAX / 2 + 1), ENOMEM);
    EXPECT_FAILS(arena.allocate(1, 0), EINVAL);
    EXPECT_FAILS(arena.allocate(1, 24), EINVAL);
    EXPECT_TRUE(nmt::usage(tag) == before);
    EXPECT_TRUE(arena.allocate(1));
  }
}

TEST_F(Arenas, AreMemoryResources) {
  os::Arena arena(tag);
  std::pmr::memory_resource& resource = arena;
  {
    const std::pmr::vector<char> text(100'000, 'x', &resource);
    EXPECT_TRUE(is_aligned(resource.allocate(1, 512), 512));
  }
  EXPECT_GT(nmt::usage(tag).arena_bytes, 100'000U);
  nmt::set_limit(tag, 0);
  EXPECT_THROW(static_cast<void>(resource.allocate(mib)), std::bad_alloc);
  EXPECT_FALSE(resource.is_equal(os::Arena(tag)));
}

TEST_F(Arenas, GrowPastTwoGibibytes) {
  os::Arena arena(tag);
  for (int i = 0; i < 9; ++i) ASSERT_TRUE(arena.allocate(256 * mib));
  const std::size_t bytes = arena.chunk_bytes();
  EXPECT_TRUE(bytes >= 2304 * mib && bytes < 2305 * mib) << bytes;
  const nmt::Snapshot snapshot = nmt::snapshot();
  EXPECT_EQ(snapshot.usage(tag).arena_bytes, bytes);
  EXPECT_TRUE(adds_up(snapshot));
  arena.reset();
  EXPECT_TRUE((nmt::usage(tag) == nmt::Usage{.arenas = 1, .peak_arena_bytes = bytes}));
}

TEST_F(Arenas, MayPassBetweenThreads) {
  std::optional<os::Arena> arena;
  std::thread([&] { EXPECT_TRUE(arena.emplace(tag).allocate(10)); }).join();
  EXPECT_TRUE(arena->allocate(10'000));
  std::thread([&] { arena.reset(); }).join();
  EXPECT_EQ(nmt::usage(tag).arena_bytes, 0U);
}

TEST_F(Arenas, SnapshotsAddUpWhileTheyComeAndGo) {
  const auto come_and_go = [](nmt::Tag each) {
    os::Arena arena(each);
    for (int i = 0; i < 7; ++i) EXPECT_TRUE(arena.allocate(4000));
  };
  const Background first([&] { come_and_go(tag); });
  const Background second([&] { come_and_go(other); });
  for (int i = 0; i < 200; ++i) {
    const nmt::Snapshot snapshot = nmt::snapshot();
    ASSERT_TRUE(adds_up(snapshot));
    ASSERT_LE(snapshot.usage(tag).arenas, 1U);
    ASSERT_LE(snapshot.usage(tag).peak_arena_bytes, (4 + 8 + 16) * kib);
  }
}

}  // namespace
}  // namespace pageledger::test

#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <span>
#include <thread>
#include <vector>

#include "pageledger/nmt/limits.h"
#include "pageledger/nmt/usage.h"
#include "tests/adapters/jemalloc_arena.h"
#include "tests/support/probe.h"
#include "tests/support/results.h"
#include "tests/support/sizes.h"

namespace pageledger::test {
namespace {

using Unused = adapters::JemallocHooks::Unused;

// Blocks from a few bytes to 2 MiB come, grow and go. Each must arrive zeroed and keep its ends.
void churn(const JemallocArena& arena, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<std::span<char>> blocks(64);
  for (int step = 0; step < 1500; ++step) {
    std::span<char>& block = blocks[random() % blocks.size()];
    const std::size_t size = 2 + random() % (std::size_t{16} << random() % 18);
    const int flags = arena.flags() | MALLOCX_LG_ALIGN(random() % 8 == 0 ? 18 : 4);
    void* address = nullptr;
    if (!block.empty()) {
      ASSERT_EQ(block.front(), 'a');
      ASSERT_EQ(block.back(), 'z');
    }
    if (!block.empty() && random() % 4 == 0) {
      address = rallocx(block.data(), size, flags);
      ASSERT_NE(address, nullptr);
      ASSERT_EQ(*static_cast<char*>(address), 'a');
    } else {
      if (!block.empty()) dallocx(block.data(), arena.flags());
      address = mallocx(size, flags | MALLOCX_ZERO);
      ASSERT_NE(address, nullptr);
      ASSERT_EQ(static_cast<char*>(address)[0] | static_cast<char*>(address)[size - 1], 0);
    }
    block = {static_cast<char*>(address), size};
    block.front() = 'a';
    block.back() = 'z';
    if (step % 100 == 50) arena.command("purge");
  }
  // The other half is for the arena's end to free.
  for (const std::span<char> block : std::span(blocks).first(blocks.size() / 2)) {
    dallocx(block.data(), arena.flags());
  }
}

void churn_in_threads(const JemallocArena& arena) {
  std::vector<std::jthread> threads(4);
  unsigned seed = 0;
  for (std::jthread& thread : threads) thread = std::jthread(churn, std::cref(arena), ++seed);
}

void expect_clean_churn(Unused unused) {
  const nmt::Tag tag = fresh_tag();
  {
    const JemallocArena arena(tag, unused);
    arena.set_decay(0, 1);
    churn_in_threads(arena);
    EXPECT_TRUE(audit_is_clean());
    EXPECT_GT(arena.statistic("mapped"), 4 * mib);
    EXPECT_EQ(nmt::usage(tag).reserved, arena.statistic("mapped") + arena.statistic("retained"));
    if (unused == Unused::discard) {
      EXPECT_GT(nmt::usage(tag).committed, arena.statistic("mapped"));
    } else {
      EXPECT_EQ(nmt::usage(tag).committed, arena.statistic("mapped"));
    }
  }
  EXPECT_TRUE(holds(tag, 0, 0));
  EXPECT_TRUE(audit_is_clean());
}

TEST(JemallocTest, ChurnThatUncommitsAgreesWithJemallocAndEndsAtZero) {
  expect_clean_churn(Unused::uncommit);
}

TEST(JemallocTest, ChurnThatDiscardsAgreesWithJemallocAndEndsAtZero) {
  expect_clean_churn(Unused::discard);
}

TEST(JemallocTest, ChurnThatReleasesAgreesWithJemallocAndEndsAtZero) {
  expect_clean_churn(Unused::release);
}

// What the tracker has for a filled block, and what the block reads, after it is freed and purged.
std::string after_purge(Unused unused) {
  const JemallocArena arena(fresh_tag(), unused);
  auto* block =
      static_cast<std::byte*>(mallocx(pages(16), arena.flags() | MALLOCX_ALIGN(pages(1))));
  write_marks(block, "xx");
  dallocx(block, arena.flags());
  arena.command("purge");
  return tracked(block, 2) + " " + marks(block, 2);
}

TEST(JemallocTest, UnusedPagesEndAsAsked) {
  EXPECT_EQ(after_purge(Unused::uncommit), "RR --");
  EXPECT_EQ(after_purge(Unused::discard), "CC 00");
  EXPECT_EQ(after_purge(Unused::release), ".. --");
}

TEST(JemallocTest, TheLazyPurgeLeavesPagesCommitted) {
  const nmt::Tag tag = fresh_tag();
  const JemallocArena arena(tag, Unused::uncommit);
  arena.set_decay(-1, -1);
  void* block = mallocx(mib, arena.flags());
  std::memset(block, 1, mib);
  const std::uint64_t committed = nmt::usage(tag).committed;
  dallocx(block, arena.flags());
  arena.set_decay(0, -1);
  // jemalloc calls pages muzzy only if the hook has succeeded.
  EXPECT_GE(pages(arena.statistic("pmuzzy")), mib);
  EXPECT_EQ(nmt::usage(tag).committed, committed);
}

TEST(JemallocTest, AnExtentMaySpanReservations) {
  const nmt::Tag tag = fresh_tag();
  adapters::JemallocHooks hooks(tag, Unused::release);
  extent_hooks_t* table = hooks.get();
  std::byte* low = free_space();
  const std::size_t size = granules(4);
  bool zeroed = false;
  bool committed = false;
  const auto take = [&](void* address) {
    return table->alloc(table, address, size, pages(1), &zeroed, &committed, 0);
  };
  ASSERT_EQ(take(low), low);
  ASSERT_EQ(take(low + size), low + size);
  EXPECT_TRUE(zeroed && !committed);
  EXPECT_EQ(take(low), nullptr);
  EXPECT_FALSE(table->merge(table, low, size, low + size, size, false, 0));
  EXPECT_FALSE(table->commit(table, low, 2 * size, size - pages(1), pages(2), 0));
  EXPECT_EQ(tracked(low + size - pages(2), 4), "RCCR");
  EXPECT_FALSE(table->split(table, low, 2 * size, pages(1), 2 * size - pages(1), false, 0));
  EXPECT_FALSE(table->dalloc(table, low + pages(1), 2 * size - pages(1), false, 0));
  EXPECT_TRUE(holds(tag, pages(1), 0));
  table->destroy(table, low, pages(1), false, 0);
  EXPECT_TRUE(holds(tag, 0, 0));
}

TEST(JemallocTest, ALimitMakesAllocationFailUntilSomethingIsFreed) {
  const nmt::Tag tag = fresh_tag();
  {
    const JemallocArena arena(tag, Unused::uncommit);
    nmt::set_limit(tag, 16 * mib);
    std::vector<void*> blocks;
    while (void* block = blocks.size() < 20 ? mallocx(mib, arena.flags()) : nullptr) {
      blocks.push_back(block);
    }
    ASSERT_GE(blocks.size(), 12U);
    EXPECT_LT(blocks.size(), 16U);
    EXPECT_LE(nmt::usage(tag).peak_committed, 16 * mib);
    dallocx(blocks.back(), arena.flags());
    EXPECT_NE(mallocx(mib, arena.flags()), nullptr);
    nmt::set_limit(tag, nmt::no_limit);
  }
  EXPECT_TRUE(holds(tag, 0, 0));
}

}  // namespace
}  // namespace pageledger::test

#include "stacktrace/depot.h"

#include <algorithm>
#include <memory>
#include <thread>

#include "stacktrace/intern_table.h"
#include "tests/stacktrace/support.h"

namespace pageledger::stacktrace {
namespace {

TEST(Depot, EqualStacksShareAnIdAndOthersDoNot) {
  const std::vector<Stack> stacks{{1}, {1, 2}, {2, 1}, {1, 2, 0}, {0}, Stack(max_depth, 7)};
  const DepotUsage before = depot_usage();
  std::vector<StackId> ids;
  for (const Stack& stack : stacks) {
    const StackId id = intern(stack);
    EXPECT_EQ(std::count(ids.begin(), ids.end(), id), 0);
    EXPECT_EQ(intern(Stack(stack)), id);
    EXPECT_TRUE(std::ranges::equal(frames_of(id), stack));
    ids.push_back(id);
  }
  EXPECT_EQ(depot_usage().stacks, before.stacks + stacks.size());
  EXPECT_GE(depot_usage().bytes, before.bytes + max_depth * sizeof(Frame));
}

TEST(Depot, EmptyStacksAndUnknownIdsHaveNoFrames) {
  EXPECT_EQ(intern({}), StackId::none);
  EXPECT_TRUE(frames_of(StackId::none).empty());
  EXPECT_TRUE(frames_of(StackId{static_cast<std::uint32_t>(depot_usage().stacks + 1)}).empty());
  EXPECT_TRUE(frames_of(StackId{UINT32_MAX}).empty());
}

TEST(Depot, RacingThreadsAgreeWhileItGrows) {
  constexpr std::uint64_t stacks = 10'000;
  const auto table = std::make_unique<InternTable>();
  std::array<std::vector<std::uint32_t>, 4> ids;
  std::vector<std::thread> threads;
  threads.reserve(ids.size());
  for (std::vector<std::uint32_t>& seen : ids) {
    threads.emplace_back([&] {
      for (std::uint64_t i = 0; i < stacks; ++i) {
        const std::array words{i, i * i};
        seen.push_back(table->intern(words));
        ASSERT_TRUE(std::ranges::equal(table->words_of(seen.back()), words));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(table->size(), stacks);
  for (const std::vector<std::uint32_t>& seen : ids) EXPECT_TRUE(seen == ids[0]);
}

TEST(Depot, WhenFullItCountsNewStacksAndKeepsTheOld) {
  constexpr std::uint32_t capacity = 5000;
  const auto table = std::make_unique<InternTable>(capacity);
  const auto intern_word = [&](std::uint64_t word) { return table->intern({&word, 1}); };
  for (std::uint64_t i = 1; i <= capacity; ++i) {
    if (intern_word(i) != i) FAIL() << "ids are not dense at " << i;
  }
  EXPECT_EQ(intern_word(0), 0U);
  EXPECT_EQ(table->refusals(), 1U);
  EXPECT_EQ(intern_word(1), 1U);
  EXPECT_EQ(intern_word(capacity), capacity);
}

}  // namespace
}  // namespace pageledger::stacktrace

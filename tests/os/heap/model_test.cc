#include "tests/os/heap/model.h"

namespace pageledger::test {
namespace {

class HeapModel : public HeapTest {
 protected:
  // Each round has new threads, so that most blocks outlive the thread that made them.
  static void run(std::size_t threads, bool always_detail) {
    for (const std::uint64_t seed : {1U, 2U}) {
      Model model({.alone = threads == 1, .always_detail = always_detail});
      for (std::uint64_t round = 0; round < 6; ++round) {
        SCOPED_TRACE(::testing::Message() << "seed " << seed << ", round " << round);
        const auto work = [&](std::size_t number) {
          Random random(seed << 32 | round << 16 | number);
          for (int step = 0; step < 2500; ++step) model.step(random);
        };
        threads == 1 ? work(0) : on_threads(threads, work);
        model.check();
        if (HasFailure()) return;
      }
      EXPECT_GT(model.refusals(), 50U);
    }
  }
};

TEST_F(HeapModel, OneThreadWithChangingSettings) { run(1, false); }
TEST_F(HeapModel, OneThreadAtDetail) { run(1, true); }
TEST_F(HeapModel, ManyThreadsWithChangingSettings) { run(4, false); }
TEST_F(HeapModel, ManyThreadsAtDetail) { run(4, true); }

}  // namespace
}  // namespace pageledger::test

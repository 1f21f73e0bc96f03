#include <gtest/gtest.h>

#include "tests/model/fake/kernel/machine.h"
#include "tests/model/seeds.h"

namespace pageledger::fake {
namespace {

void run_model_on(const Personality& personality) {
  const model::Tally tally =
      model::run_seeds([&] { return std::make_unique<FakeMachine>(personality); }, 4);
  EXPECT_GT(tally.succeeded, 0U);
  EXPECT_GT(tally.sabotaged, 0U);
  EXPECT_GT(tally.partial, 0U);
}

TEST(FakeKernel, RandomCallsMatchTheModelOnNewWindows) { run_model_on(new_windows()); }
TEST(FakeKernel, RandomCallsMatchTheModelOnOldWindows) { run_model_on(old_windows()); }
TEST(FakeKernel, RandomCallsMatchTheModelOnNewLinux) { run_model_on(new_linux()); }
TEST(FakeKernel, RandomCallsMatchTheModelOnOldLinux) { run_model_on(old_linux()); }

}  // namespace
}  // namespace pageledger::fake

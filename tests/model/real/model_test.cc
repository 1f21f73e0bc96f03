#include <gtest/gtest.h>

#include "tests/model/real_machine.h"
#include "tests/model/seeds.h"

namespace pageledger::model {
namespace {

TEST(RealKernel, RandomCallsMatchTheModel) {
  const Tally tally = run_seeds([] { return std::make_unique<RealMachine>(); }, 4);
  EXPECT_GT(tally.succeeded, tally.failed);
  EXPECT_GT(tally.failed, 0U);
}

}  // namespace
}  // namespace pageledger::model

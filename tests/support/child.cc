#include "tests/support/child.h"

#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>
#include <exception>

namespace pageledger::test {
namespace {

[[noreturn]] void run_as_child(const std::function<void()>& body) {
  const ::testing::TestResult& result =
      *::testing::UnitTest::GetInstance()->current_test_info()->result();
  const int inherited = result.total_part_count();
  try {
    body();
  } catch (const std::exception& exception) {
    ADD_FAILURE() << exception.what();
  }
  // GoogleTest prints nothing in such a child, but the parent shows its stderr.
  int status = EXIT_SUCCESS;
  for (int i = inherited; i < result.total_part_count(); ++i) {
    const ::testing::TestPartResult& part = result.GetTestPartResult(i);
    if (!part.failed()) continue;
    std::fprintf(stderr, "%s:%d: %s\n", part.file_name(), part.line_number(), part.message());
    status = EXIT_FAILURE;
  }
  std::fflush(stderr);
  std::_Exit(status);
}

}  // namespace

void in_child(const std::function<void()>& body) {
  EXPECT_EXIT(run_as_child(body), ::testing::ExitedWithCode(EXIT_SUCCESS), "");
}

}  // namespace pageledger::test

// Assertions about results and figures.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "pageledger/nmt/tag.h"
#include "pageledger/os/result.h"
#include "tests/support/printers.h"

#define EXPECT_OK(call) EXPECT_TRUE(::pageledger::test::succeeded(call))
#define ASSERT_OK(call) ASSERT_TRUE(::pageledger::test::succeeded(call))

namespace pageledger::test {

using Verdict = ::testing::AssertionResult;

std::string text_of(const os::Error& error);

template <class T>
os::Status status_of(const os::Result<T>& result) {
  return result ? os::Status() : os::Status(result.error());
}

Verdict succeeded(const os::Status& status);
template <class T>
Verdict succeeded(const os::Result<T>& result) {
  return succeeded(status_of(result));
}

// The call failed whole with `code`, and its message holds one of `words`, which "|" separates.
// `refused` is for the library's own checks, which give no native code, and `failed` is for the
// system's, which do.
Verdict refused(const os::Status& status, os::Errc code, std::string_view words = "");
Verdict failed(const os::Status& status, os::Errc code, std::string_view words = "");
template <class T>
Verdict refused(const os::Result<T>& result, os::Errc code, std::string_view words = "") {
  return refused(status_of(result), code, words);
}
template <class T>
Verdict failed(const os::Result<T>& result, os::Errc code, std::string_view words = "") {
  return failed(status_of(result), code, words);
}

// For where it is the system or the library, by platform, that finds the fault.
Verdict gave(const os::Status& status, os::Errc code, std::string_view words = "");
template <class T>
Verdict gave(const os::Result<T>& result, os::Errc code, std::string_view words = "") {
  return gave(status_of(result), code, words);
}

// For the steps that set a test up. A failure throws, which ends the test.
void must(const os::Status& status, const char* file = __builtin_FILE(),
          int line = __builtin_LINE());
template <class T>
T must(os::Result<T> result, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  must(status_of(result), file, line);
  return *std::move(result);
}

// One that nothing has used, so that its figures and peaks start at 0.
nmt::Tag fresh_tag();

// The tag's page figures are exactly these.
Verdict holds(nmt::Tag tag, std::uint64_t reserved, std::uint64_t committed,
              std::uint64_t mapped = 0);

Verdict audit_is_clean();

}  // namespace pageledger::test

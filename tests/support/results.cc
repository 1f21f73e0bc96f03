#include "tests/support/results.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <atomic>
#include <stdexcept>

#include "base/range.h"
#include "pageledger/nmt/usage.h"
#include "pageledger/os/inspect.h"
#include "tests/support/system.h"

namespace pageledger::test {

using ::testing::AssertionFailure;
using ::testing::AssertionSuccess;

std::string text_of(const os::Error& error) {
  return std::string(os::name(error.code)) + " (" + error.what + ", native " +
         std::to_string(error.native) + (error.partial ? ", partial)" : ")");
}

Verdict succeeded(const os::Status& status) {
  return status ? AssertionSuccess() : AssertionFailure() << text_of(status.error());
}

Verdict gave(const os::Status& status, os::Errc code, std::string_view words) {
  if (status) return AssertionFailure() << "it succeeded";
  const os::Error& error = status.error();
  if (error.code == code && !error.partial && *error.what != '\0') {
    for (const absl::string_view word : absl::StrSplit(std::string(words), '|')) {
      if (absl::StrContains(error.what, word)) return AssertionSuccess();
    }
  }
  return AssertionFailure() << text_of(error) << " is not " << os::name(code) << " with \"" << words
                            << '"';
}

Verdict refused(const os::Status& status, os::Errc code, std::string_view words) {
  if (status || status.error().native == 0) return gave(status, code, words);
  return AssertionFailure() << text_of(status.error()) << " came from the system";
}

Verdict failed(const os::Status& status, os::Errc code, std::string_view words) {
  if (status || status.error().native != 0) return gave(status, code, words);
  return AssertionFailure() << text_of(status.error()) << " lacks the system's code";
}

void must(const os::Status& status, const char* file, int line) {
  if (status) return;
  throw std::runtime_error(std::string(file) + ':' + std::to_string(line) + ": " +
                           text_of(status.error()));
}

nmt::Tag fresh_tag() {
  static std::atomic<int> count = 0;
  return nmt::tag("Test " + std::to_string(++count));
}

Verdict holds(nmt::Tag tag, std::uint64_t reserved, std::uint64_t committed, std::uint64_t mapped) {
  const nmt::Usage usage = nmt::usage(tag);
  if (usage.reserved == reserved && usage.committed == committed && usage.mapped == mapped) {
    return AssertionSuccess();
  }
  return AssertionFailure() << tag.name() << " has reserved/committed/mapped " << usage.reserved
                            << '/' << usage.committed << '/' << usage.mapped << ", not " << reserved
                            << '/' << committed << '/' << mapped;
}

Verdict audit_is_clean() {
  auto mismatches = os::audit();
  if (mismatches) std::erase_if(*mismatches, is_emulators_mistake);
  if (!mismatches || mismatches->empty()) return succeeded(mismatches);
  Verdict verdict = AssertionFailure();
  for (const os::Mismatch& mismatch : *mismatches) {
    verdict << '\n'
            << base::pointer_to(mismatch.base) << '+' << mismatch.size << ": " << mismatch.what;
  }
  return verdict;
}

}  // namespace pageledger::test

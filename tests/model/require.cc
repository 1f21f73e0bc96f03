#include "tests/model/require.h"

#include <absl/strings/str_cat.h>

#include <stdexcept>

namespace pageledger::model {

void fail(const std::string& what) { throw std::runtime_error(what); }

void require_at(std::uintptr_t address, bool holds, const char* otherwise) {
  if (!holds) fail(absl::StrCat("at ", hex(address), ": ", otherwise));
}

void require_figure(std::string_view owner, const char* figure, std::uint64_t actual,
                    std::uint64_t expected) {
  if (actual == expected) return;
  fail(absl::StrCat(std::string(owner), ": ", figure, " is ", actual, ", not ", expected));
}

std::string hex(std::uintptr_t value) { return absl::StrCat("0x", absl::Hex(value)); }

}  // namespace pageledger::model

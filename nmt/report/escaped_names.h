// Escapes each function's and file's name once, however many frames have it.
#pragma once

#include <string>
#include <string_view>

#include "base/remembered.h"
#include "nmt/report/text.h"
#include "stacktrace/name.h"

namespace pageledger::nmt {

class EscapedNames {
 public:
  explicit EscapedNames(Escaping escaping = {}) : escaping_(escaping) {}

  // Valid while this lives.
  std::string_view operator()(const stacktrace::Name& name) {
    return base::remembered(known_, name, [&] { return escaped(name.view(), escaping_); });
  }

 private:
  Escaping escaping_;
  stacktrace::ByName<std::string> known_;
};

}  // namespace pageledger::nmt

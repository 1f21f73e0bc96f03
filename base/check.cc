#include "base/check.h"

#include <cstdlib>

#include "base/system.h"

namespace pageledger::base {

void fatal(std::string_view message) noexcept {
  write_to_stderr("pageledger: ");
  write_to_stderr(message);
  write_to_stderr("\n");
  std::abort();
}

}  // namespace pageledger::base

#include "stacktrace/wrappers.h"

#include "base/range.h"

namespace pageledger::stacktrace {
namespace {

// The linker sorts sections by what follows the first $. The bodies differ, or it could fold them.
PAGELEDGER_IN_CODE_SECTION(".text$pageledger$a") int before_wrappers() noexcept { return 0x706c61; }
PAGELEDGER_IN_CODE_SECTION(".text$pageledger$z") int after_wrappers() noexcept { return 0x706c7a; }

}  // namespace

bool is_in_wrapper(std::uintptr_t return_address) noexcept {
  return base::Range{reinterpret_cast<std::uintptr_t>(&before_wrappers),
                     reinterpret_cast<std::uintptr_t>(&after_wrappers)}
      .contains(return_address);
}

}  // namespace pageledger::stacktrace

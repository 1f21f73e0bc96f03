#include "stacktrace/wrappers.h"

#include "base/range.h"

namespace pageledger::stacktrace {

// The linker defines both. They are null in a program that links no wrapper.
[[gnu::weak,
  gnu::visibility("hidden")]] extern const char wrappers_begin[] asm("__start_pageledger_wrappers");
[[gnu::weak,
  gnu::visibility("hidden")]] extern const char wrappers_end[] asm("__stop_pageledger_wrappers");

bool is_in_wrapper(std::uintptr_t return_address) noexcept {
  return base::Range{base::address_of(wrappers_begin), base::address_of(wrappers_end)}.contains(
      return_address);
}

}  // namespace pageledger::stacktrace

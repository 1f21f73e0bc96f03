// A host with an `os` and an `nmt` of its own, as a Java virtual machine has.
#define PAGELEDGER_NO_SHORT_NAMES
#include <nmt/nmt.h>
#include <os/os.h>

#include <cstddef>

#include "use_library.h"

struct os {
  static std::size_t page_size() { return pageledger::os::page_size(); }
};

namespace nmt {
pageledger::nmt::Tag tag() { return pageledger::nmt::tag("Host"); }
}  // namespace nmt

int main() {
  return use_library() && os::page_size() >= 4096 && nmt::tag().name() == "Host" ? 0 : 1;
}

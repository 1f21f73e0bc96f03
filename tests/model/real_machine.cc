#include "tests/model/real_machine.h"

#include "tests/model/require.h"
#include "tests/support/probe.h"
#include "tests/support/sizes.h"

namespace pageledger::model {

RealMachine::RealMachine()
    : file_(test::pages_of(file_marks).substr(0, file_size())),
      for_reading_(file_.path(), false),
      for_writing_(file_.path(), true),
      foreign_(Range::sized(test::map_foreign(test::pages(32)), test::pages(32))),
      playground_(Range::sized(test::free_space(), test::pages(512))) {}

RealMachine::~RealMachine() { test::unmap_foreign(foreign_.pointer(), foreign_.size()); }

// With a margin, so that the records of two machines never meet.
Range RealMachine::foreign() const { return {foreign_.begin + test::pages(1), foreign_.end}; }

bool RealMachine::holds(std::uintptr_t address) const {
  return test::kernel_holds(base::pointer_to(address));
}

std::optional<char> RealMachine::read(std::uintptr_t address) const {
  return test::try_read(base::pointer_to(address));
}

bool RealMachine::write(std::uintptr_t address, char mark) {
  return test::try_write(base::pointer_to(address), mark);
}

void RealMachine::check_nothing_is_left() {
  for (const std::uintptr_t address : pages_in(playground_)) {
    require_at(address, !holds(address), "the kernel still holds a page");
  }
}

}  // namespace pageledger::model

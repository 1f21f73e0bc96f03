// Where a public call came from.
#pragma once

#include <cstring>

#include "base/compiler.h"

namespace pageledger::stacktrace {

// A stack starts here, so that none of the library's own frames are in it. Nothing in it points
// into the public function's frame, which a tail call would hand to another function.
struct Caller {
  const void* pc = nullptr;     // the public function's return address
  const void* frame = nullptr;  // the frame pointer at `pc`; any value in code that keeps none
};

PAGELEDGER_ALWAYS_INLINE const void* saved_frame_pointer(const void* frame_record) noexcept {
  const void* saved = nullptr;
  if (frame_record != nullptr) std::memcpy(&saved, frame_record, sizeof saved);
  return saved;
}

}  // namespace pageledger::stacktrace

// Write it in the public function itself, and pass the value down.
#define PAGELEDGER_CALLER()          \
  (::pageledger::stacktrace::Caller{ \
      PAGELEDGER_RETURN_ADDRESS(),   \
      ::pageledger::stacktrace::saved_frame_pointer(PAGELEDGER_FRAME_ADDRESS())})

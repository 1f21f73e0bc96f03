// Where a public call came from.
#pragma once

#include "base/compiler.h"

namespace pageledger::stacktrace {

// A stack starts here, so that none of the library's own frames are in it.
struct Caller {
  const void* pc = nullptr;     // the public function's return address
  const void* frame = nullptr;  // the public function's own frame; valid until it returns
};

}  // namespace pageledger::stacktrace

// Write it in the public function itself, and pass the value down.
#define PAGELEDGER_CALLER() \
  (::pageledger::stacktrace::Caller{PAGELEDGER_RETURN_ADDRESS(), PAGELEDGER_FRAME_ADDRESS()})

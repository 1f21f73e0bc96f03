// Return addresses on the calling thread's stack.
#pragma once

#include "pageledger/export.h"

namespace pageledger::os {

// With `skip` 0, the return address of the function that asks; with 1, that of its caller; and so
// on. Null if the stack is not that deep, or `skip` is not from 0 to 254. It reads unwind tables,
// so it needs no frame pointers. A function that the compiler has inlined, or has left by a tail
// call, has no frame.
//
// Leave out the last argument. It is a temporary in the asking function's frame, which keeps
// `return os::caller_pc();` from becoming a tail call.
PAGELEDGER_API void* caller_pc(int skip = 0, const char& keeps_frame = char{}) noexcept;

}  // namespace pageledger::os

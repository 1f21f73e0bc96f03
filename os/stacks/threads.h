// The calling thread's own stack.
#pragma once

#include "os/pd.h"

namespace pageledger::os {

// From then on the thread's exit removes the guards and the registration that its stack has. Hold
// no lock: libc may call malloc the first time.
Result<ThreadStack> own_thread_stack() noexcept;

}  // namespace pageledger::os

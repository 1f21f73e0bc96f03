// What a program may do with a page.
#pragma once

#include "pageledger/export.h"

namespace pageledger::os {

enum class Access { none, read, read_write, read_execute, read_write_execute };

// The enumerator's own name, such as "read_write".
PAGELEDGER_API const char* name(Access access) noexcept;

}  // namespace pageledger::os

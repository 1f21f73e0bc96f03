// This program's malloc.
#pragma once

namespace pageledger::test {

// Runs in each of the thread's calls of malloc, except in a sanitizer build, which has its own.
inline thread_local void (*on_host_malloc)() = nullptr;

}  // namespace pageledger::test

#include "stacktrace/native.h"

namespace pageledger::stacktrace {
namespace {

// In any other model, a thread's first use in a loaded library calls the host's malloc.
[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadWalker this_thread_walker;

}  // namespace

ThreadWalker load_thread_walker() noexcept { return this_thread_walker; }
void store_thread_walker(const ThreadWalker& walker) noexcept { this_thread_walker = walker; }

}  // namespace pageledger::stacktrace

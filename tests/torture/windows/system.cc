// Windows has no fork, and a process cannot leave a job once that caps its memory.
#include "tests/torture/system.h"

namespace pageledger::torture {

void stock_host_heap() {}
bool cap_kernel_memory(std::optional<std::size_t> /*spare*/) { return false; }
bool run_forked(absl::FunctionRef<void()> /*body*/) { return false; }

}  // namespace pageledger::torture

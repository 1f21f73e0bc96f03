// What only some systems can do to a process. posix/ and windows/ implement it.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstddef>
#include <optional>

namespace pageledger::torture {

// First of all: keeps the run's own `new` working while the kernel has nothing to give.
void stock_host_heap();

// Has the kernel refuse all but about `spare` more bytes of private memory, or lifts that. Says
// whether it can here.
bool cap_kernel_memory(std::optional<std::size_t> spare);

// Runs `body` in the child of a fork, and throws if that fails or hangs. Says whether it forked.
bool run_forked(absl::FunctionRef<void()> body);

}  // namespace pageledger::torture

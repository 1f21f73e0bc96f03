// A fault handler that tells a stack overflow from any other fault.
#pragma once

#include <array>
#include <string_view>

inline constexpr int overflow_exit_code = 42;

// In pieces, because a handler must not allocate.
constexpr std::array<std::string_view, 3> overflow_message(std::string_view owner) {
  return {"stack overflow in \"", owner, "\"\n"};
}

// From now on, if the calling thread touches a guard that the library knows, the process writes
// the guard's tag to stderr and exits with that code. Other faults take their usual course. It is
// for one thread, which calls it before os::register_thread_stack.
[[nodiscard]] bool name_stack_overflows();

// A host program that watches what the library does to it. GUEST_SCENARIO names what it tries.
#pragma once

#include <span>
#include <string_view>

#include "tests/guest/calls.h"

namespace guest {

struct Scenario {
  std::string_view name;
  void (*run)();
};

bool scenario_is(std::string_view name);
[[noreturn]] void skip(const char* reason);

// tests/guest/posix and tests/guest/windows implement the rest.

std::span<const Scenario> platform_scenarios();

// While it lives, a call of the host's malloc or new on this thread ends the process.
class NoHostMalloc {
 public:
  NoHostMalloc();
  ~NoHostMalloc();
  NoHostMalloc(const NoHostMalloc&) = delete;
  NoHostMalloc& operator=(const NoHostMalloc&) = delete;
};

// Calls `function` when this thread exits, as late as the system allows.
void at_end_of_thread(void (*function)());

// Loads a plugin that has the library in it, calls it on this thread, and unloads it.
void use_plugin_and_unload_it();

}  // namespace guest

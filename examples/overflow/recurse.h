// Overflows the stack. The compiler cannot see through these pointers, so it neither inlines the
// calls nor makes a loop of them.
#pragma once

#include <array>

// A runtime's stack check: it is the first to reach the guard, and does so with room to spare.
// Windows runs a handler on the stack that faulted, and ends the process if that is quite full.
inline void (*volatile reach_ahead)() = [] {
  std::array<volatile char, 32 << 10> frame;
  frame.front() = 0;
};

inline void (*volatile recurse_for_ever)() = [] {
  reach_ahead();
  recurse_for_ever();
  reach_ahead();
};

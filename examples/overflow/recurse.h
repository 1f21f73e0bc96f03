// Overflows the stack.
#pragma once

// The compiler cannot see where this leads, so it can neither warn nor make a loop of the calls.
inline void (*volatile recurse_for_ever)() = [] {
  recurse_for_ever();
  recurse_for_ever();
};

// Keeps a call from being inlined.
#pragma once

namespace bench {

template <class Function>
Function* indirect(Function* function) {
  Function* volatile unknown_to_the_compiler = function;
  return unknown_to_the_compiler;
}

}  // namespace bench

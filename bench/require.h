// A figure from a run that went wrong is worse than none, so any fault ends the program.
#pragma once

#include <os/os.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace bench {

[[noreturn]] inline void fail(const std::string& why) {
  std::fprintf(stderr, "benchmark failed: %s\n", why.c_str());
  std::_Exit(1);
}

inline void require(bool holds, const char* otherwise) {
  if (!holds) fail(otherwise);
}

inline void require(const os::Status& status) {
  if (!status) fail(status.error().what);
}

template <class T>
T value_of(os::Result<T> result) {
  if (!result) fail(result.error().what);
  return *std::move(result);
}

}  // namespace bench

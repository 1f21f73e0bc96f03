// Turns the library's errors into exceptions, which main prints.
#pragma once

#include <pageledger/os/result.h>

#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

namespace demo {

template <class T>
T must(const char* step, pageledger::os::Result<T> result) {
  if (!result) throw std::runtime_error(std::string("cannot ") + step + ": " + result.error().what);
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

}  // namespace demo

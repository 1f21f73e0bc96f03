// The parts of an Access.
#pragma once

#include "pageledger/os/access.h"

namespace pageledger::os {

constexpr bool writable(Access access) noexcept {
  return access == Access::read_write || access == Access::read_write_execute;
}

constexpr bool executable(Access access) noexcept {
  return access == Access::read_execute || access == Access::read_write_execute;
}

// Readable, and more if asked.
constexpr Access access_with(bool write, bool execute) noexcept {
  if (execute) return write ? Access::read_write_execute : Access::read_execute;
  return write ? Access::read_write : Access::read;
}

}  // namespace pageledger::os

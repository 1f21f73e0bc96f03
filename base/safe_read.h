// Reads memory at an address that may be garbage.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace pageledger::base {

// Fills all of `bytes` from `address`, or says false. It is signal-safe, hidden from sanitizers,
// and leaves errno alone. It costs a system call.
bool copy_if_readable(std::uintptr_t address, std::span<std::byte> bytes) noexcept;

template <class T>
std::optional<T> read_if_readable(std::uintptr_t address) noexcept {
  T value{};
  if (!copy_if_readable(address, std::as_writable_bytes(std::span(&value, 1)))) return std::nullopt;
  return value;
}

}  // namespace pageledger::base

// Errors as values.
#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include "pageledger/export.h"

namespace pageledger::os {

enum class Errc {
  invalid_argument = 1,
  not_reserved,    // part of the range did not come from os::reserve, or has been released
  not_committed,   // the call needs committed pages
  address_taken,   // the placement cannot be had
  out_of_memory,   // the system is out of memory, commit charge, address space or mappings
  limit_exceeded,  // a limit set with nmt::set_limit or nmt::set_total_limit
  denied,          // the system's policy or a file's permissions forbid it
  unsupported,     // this system cannot do it; see os::capabilities
  io,
};

// The enumerator's own name, such as "not_reserved".
PAGELEDGER_API const char* name(Errc code) noexcept;

struct Error {
  Errc code = Errc::invalid_argument;
  int native = 0;         // errno or GetLastError; 0 where the library itself refused
  const char* what = "";  // names the cause; valid for the life of the process
  bool partial = false;   // the kernel did part of it and would not undo that
};

// A value or an Error. Ask before you take either.
template <class T>
class [[nodiscard]] Result {
 public:
  // NOLINTBEGIN(google-explicit-constructor): a function returns its value or its error as it is.
  Result(T value) noexcept(std::is_nothrow_move_constructible_v<T>) : value_(std::move(value)) {}
  Result(const Error& error) noexcept : error_(error) {}
  // NOLINTEND(google-explicit-constructor)

  bool has_value() const noexcept { return value_.has_value(); }
  explicit operator bool() const noexcept { return has_value(); }
  T& operator*() & noexcept { return *value_; }
  const T& operator*() const& noexcept { return *value_; }
  T&& operator*() && noexcept { return *std::move(value_); }
  const T&& operator*() const&& noexcept { return *std::move(value_); }
  T* operator->() noexcept { return &*value_; }
  const T* operator->() const noexcept { return &*value_; }
  const Error& error() const noexcept { return error_; }

 private:
  std::optional<T> value_;
  Error error_;
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() noexcept = default;
  // NOLINTNEXTLINE(google-explicit-constructor): a function returns its error as it is.
  Result(const Error& error) noexcept : error_(error), failed_(true) {}

  bool has_value() const noexcept { return !failed_; }
  explicit operator bool() const noexcept { return has_value(); }
  const Error& error() const noexcept { return error_; }

 private:
  Error error_;
  bool failed_ = false;
};

using Status = Result<void>;

}  // namespace pageledger::os

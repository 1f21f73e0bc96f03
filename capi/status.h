// Errors, as C sees them.
#pragma once

#include <new>

#include "pageledger/capi/basics.h"
#include "pageledger/os/result.h"

namespace pageledger::capi {

inline constexpr pageledger_status success{PAGELEDGER_OK, 0, 0, ""};

constexpr pageledger_status refusal(pageledger_code code, const char* what) noexcept {
  return {code, 0, 0, what};
}

inline constexpr pageledger_status null_result =
    refusal(PAGELEDGER_INVALID_ARGUMENT, "the pointer for the result is null");
inline constexpr pageledger_status unknown_flag =
    refusal(PAGELEDGER_UNSUPPORTED, "this release of the library does not know one of the flags");
inline constexpr pageledger_status host_out_of_memory =
    refusal(PAGELEDGER_OUT_OF_MEMORY, "the host's malloc or new has no memory");

template <class T>
pageledger_status status_of(const os::Result<T>& result) noexcept {
  if (result) return success;
  const os::Error& error = result.error();
  return {static_cast<pageledger_code>(error.code), error.partial, error.native, error.what};
}

// For the calls that allocate from the host, and so can throw.
template <class Body>
pageledger_status catching(Body body) noexcept {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return host_out_of_memory;
  } catch (...) {
    return refusal(PAGELEDGER_IO, "the C++ library or a callback threw an exception");
  }
}

}  // namespace pageledger::capi

// Structs that carry their size, from callers that are older or newer than the library.
#pragma once

#include <cstddef>

#include "pageledger/capi/basics.h"

namespace pageledger::capi {

// Whether `theirs` can take a result. Ask before the call does anything.
pageledger_status check_result(const void* theirs) noexcept;

pageledger_status read_struct(const void* theirs, void* ours, std::size_t our_size) noexcept;
pageledger_status write_struct(const void* ours, std::size_t our_size, void* theirs) noexcept;

// Whatever the caller does not give is 0, and with a null pointer that is all of it.
template <class Struct>
pageledger_status read_struct(const Struct* theirs, Struct& ours) noexcept {
  return read_struct(theirs, &ours, sizeof ours);
}

template <class Struct>
pageledger_status write_struct(const Struct& ours, Struct* theirs) noexcept {
  return write_struct(&ours, sizeof ours, theirs);
}

}  // namespace pageledger::capi

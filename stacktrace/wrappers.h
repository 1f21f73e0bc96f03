// Functions that only pass a call on to a public one, as those of the C API do. They lie together
// in one section, so that a stack can leave them out at no cost to the calls that take none.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/range.h"
#include "stacktrace/capture.h"
#include "stacktrace/native.h"

// Write it on the wrapper's definition, and make the public call in that very function.
#if defined(_MSC_VER) && !defined(__clang__)
#define PAGELEDGER_IN_CODE_SECTION(name) __pragma(code_seg(name))
#else
#define PAGELEDGER_IN_CODE_SECTION(name) __attribute__((section(name), flatten))
#endif
#ifdef _WIN32
#define PAGELEDGER_WRAPPER PAGELEDGER_IN_CODE_SECTION(".text$pageledger$m")
#else
#define PAGELEDGER_WRAPPER PAGELEDGER_IN_CODE_SECTION("pageledger_wrappers")
#endif

namespace pageledger::stacktrace {

bool is_in_wrapper(std::uintptr_t return_address) noexcept;
PAGELEDGER_NOINLINE std::size_t walk_all_but_first(Unwinder unwinder, Caller caller,
                                                   std::span<Frame> frames) noexcept;

// Like walk_native, for up to max_depth frames, but from the wrapper's caller if `caller` is one.
PAGELEDGER_ALWAYS_INLINE std::size_t walk_past_wrapper(Unwinder unwinder, Caller caller,
                                                       std::span<Frame> frames) noexcept {
  return is_in_wrapper(base::address_of(caller.pc)) ? walk_all_but_first(unwinder, caller, frames)
                                                    : walk_native(unwinder, caller, frames);
}

}  // namespace pageledger::stacktrace

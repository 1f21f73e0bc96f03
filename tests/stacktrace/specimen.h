// A chain of calls in a loadable module, whose true stack is known without any unwinder.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace pageledger::stacktrace {

struct Chain {
  // specimen_run calls `large_frame`, that `growing_frame`, that `aligned_frame`, that
  // `with_inlined`, and that, by way of two inlined functions, the callback.
  static constexpr std::size_t length = 5;

  void (*callback)(Chain& chain) = nullptr;
  std::size_t growth = 100;

  // Innermost first, starting with that of `with_inlined`.
  std::array<const void*, length> return_addresses{};
  // Of the three calls that lead from `with_inlined` to the callback, innermost first.
  std::array<std::uint32_t, 3> lines{};
  volatile int returns = 0;  // work after each call, so that none is a tail call
};

using SpecimenRun = void(Chain& chain);

}  // namespace pageledger::stacktrace

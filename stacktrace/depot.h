// Turns a stack into a small id, and back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace pageledger::stacktrace {

// Ids are dense, start at 1, and fit in `stack_id_bits`.
enum class StackId : std::uint32_t { none = 0 };
inline constexpr int stack_id_bits = 20;

// A return address, or a frame of the runtime's own walker.
using Frame = std::uint64_t;

// Equal stacks get the same id. `none` for an empty stack, and when the depot is full.
StackId intern(std::span<const Frame> frames) noexcept;

// Innermost first; valid for the life of the process. Takes no lock and is signal-safe.
std::span<const Frame> frames_of(StackId id) noexcept;

struct DepotUsage {
  std::uint64_t stacks = 0;
  std::uint64_t bytes = 0;
  std::uint64_t dropped = 0;  // stacks that did not fit
};
DepotUsage depot_usage() noexcept;

}  // namespace pageledger::stacktrace

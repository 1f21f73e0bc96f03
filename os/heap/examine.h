// Makes what can be made of the bytes around a pointer that may be anything. It never faults.
#pragma once

#include <cstdint>
#include <optional>

#include "os/heap/shape.h"

namespace pageledger::os::heap {

enum class Condition : std::uint8_t {
  whole,
  freed,
  written_before,  // the bytes just before the block
  header_damaged,  // further back, as by an overrun of the block below
  written_after,
};

struct Finding {
  Block block;
  Condition condition = Condition::whole;
  bool size_known = true;
};

// Nothing unless an os::malloc block starts at `address`, or did.
std::optional<Finding> examine(std::uintptr_t address) noexcept;

// The nearest such block that starts at most `reach` bytes before `address`, if it holds that.
std::optional<Finding> examine_around(std::uintptr_t address, std::size_t reach) noexcept;

}  // namespace pageledger::os::heap

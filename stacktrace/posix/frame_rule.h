// How to get from the frame at one return address to its caller's, in one word.
#pragma once

#include <cstdint>

namespace pageledger::stacktrace {

// The rule's base is the stack pointer or the frame pointer. The caller's stack pointer is at an
// offset from the base, or is saved there.
struct FrameRule {
  static constexpr int sp_offset_bits = 29;
  static constexpr int slot_bits = 14;

  enum Origin : std::uint16_t { not_saved, from_base, from_caller_sp };

  // Where a register of the caller's is saved.
  struct Slot {
    std::int16_t words : slot_bits = 0;
    Origin origin : 16 - slot_bits = not_saved;
  };

  std::int32_t sp_offset : sp_offset_bits = 0;
  std::uint32_t base_is_fp : 1 = 0;
  std::uint32_t sp_is_saved : 1 = 0;
  std::uint32_t unknown : 1 = 0;  // no table describes the code; the other fields mean nothing
  Slot pc;                        // not saved in a stack's outermost frame
  Slot fp;                        // not saved if the function leaves it alone

  // Only the kernel's frame for a signal keeps a stack pointer at a fixed place above its own.
  bool is_signal_frame() const noexcept { return sp_is_saved != 0 && base_is_fp == 0; }
};
static_assert(sizeof(FrameRule) == sizeof(std::uint64_t));

inline constexpr FrameRule unknown_frame_rule{.unknown = 1, .pc = {}, .fp = {}};

}  // namespace pageledger::stacktrace

// How to get from the frame at one return address to its caller's, in one word.
#pragma once

#include <cstdint>
#include <optional>

namespace pageledger::stacktrace {

// An offset of whole words, with flags in the low bits that this leaves free.
template <class Integer>
class FlaggedOffset {
 public:
  constexpr FlaggedOffset() noexcept = default;
  constexpr explicit FlaggedOffset(int flags) noexcept : bits_(static_cast<Integer>(flags)) {}

  // Nothing if the distance does not fit.
  static constexpr std::optional<FlaggedOffset> between(std::uintptr_t from, std::uintptr_t to,
                                                        int flags) noexcept {
    const auto bytes = static_cast<std::intptr_t>(to - from);
    if (bytes != static_cast<Integer>(bytes) || (bytes & flag_mask) != 0) return std::nullopt;
    return FlaggedOffset(static_cast<int>(bytes) | flags);
  }

  // A negative offset wraps, as does the address that it is added to.
  constexpr std::uintptr_t bytes() const noexcept {
    return static_cast<std::uintptr_t>(std::intptr_t{bits_} & ~flag_mask);
  }
  constexpr bool has(int flag) const noexcept { return (bits_ & flag) != 0; }

 private:
  static constexpr std::intptr_t flag_mask = sizeof(std::uintptr_t) - 1;

  Integer bits_ = 0;
};

// Its offsets count from a base: the frame's stack pointer, or its frame pointer.
struct alignas(std::uint64_t) FrameRule {
  using Size = FlaggedOffset<std::int32_t>;
  static constexpr int base_is_fp = 1;
  static constexpr int indirect = 2;  // the caller's stack pointer is saved at the offset
  static constexpr int unknown = 4;   // no table describes the code; the rest means nothing

  using Slot = FlaggedOffset<std::int16_t>;
  static constexpr int saved = 1;
  static constexpr int from_caller_sp = 2;  // in a frame too large to count from the base

  Size sp;  // the caller's stack pointer
  Slot pc;  // not saved in a stack's outermost frame
  Slot fp;  // not saved if the function leaves it alone
};

inline constexpr FrameRule unknown_frame_rule{FrameRule::Size(FrameRule::unknown), {}, {}};

}  // namespace pageledger::stacktrace

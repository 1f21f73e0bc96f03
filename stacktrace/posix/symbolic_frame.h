// Stand-ins for a frame's registers and stack, from which its rule can be read off.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "stacktrace/posix/frame_rule.h"
#include "stacktrace/posix/machine.h"

namespace pageledger::stacktrace {

// Each register, and each word loaded from the stack, is a symbol: a number far from all others and
// from any real address. An unwinder that steps over such a frame only adds offsets and loads, so
// each of its results tells how it was computed.
class SymbolicFrame {
 public:
  enum Symbol : std::size_t { sp, fp, other_register, first_load };

  static constexpr std::uintptr_t value_of(std::size_t symbol) noexcept {
    return lowest_value + symbol * spacing + spacing / 2;
  }
  static constexpr bool is_symbolic(std::uintptr_t value) noexcept { return value >= lowest_value; }

  // A new symbol for the word at a symbolic address.
  std::uintptr_t load(std::uintptr_t address) noexcept;

  // From the caller's registers after one step. Unknown if no rule can express them.
  FrameRule rule_for(const Registers& caller) const noexcept;

 private:
  static constexpr std::uintptr_t lowest_value = std::uintptr_t{0xfa} << 56;
  static constexpr std::uintptr_t spacing = std::uintptr_t{1} << 40;

  std::optional<std::uintptr_t> loaded_from(std::uintptr_t value) const noexcept;

  std::array<std::uintptr_t, 16> addresses_{};
  std::size_t loads_ = 0;
};

}  // namespace pageledger::stacktrace

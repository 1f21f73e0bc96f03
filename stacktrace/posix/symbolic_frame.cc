#include "stacktrace/posix/symbolic_frame.h"

namespace pageledger::stacktrace {
namespace {

// `to - from`, if that fits in a signed field of `bits`.
std::optional<std::int32_t> short_distance(std::uintptr_t from, std::uintptr_t to,
                                           int bits) noexcept {
  const auto distance = static_cast<std::int64_t>(to - from);
  const std::int64_t limit = std::int64_t{1} << (bits - 1);
  if (distance < -limit || distance >= limit) return std::nullopt;
  return static_cast<std::int32_t>(distance);
}

// The fields are narrower than any type; short_distance has checked that the values fit.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"

std::optional<FrameRule::Slot> slot_at(std::optional<std::uintptr_t> address, std::uintptr_t base,
                                       std::uintptr_t caller_sp) noexcept {
  constexpr int word_bits = 3;
  if (!address || *address % (1 << word_bits) != 0) return std::nullopt;
  for (const FrameRule::Origin origin : {FrameRule::from_base, FrameRule::from_caller_sp}) {
    const std::uintptr_t from = origin == FrameRule::from_base ? base : caller_sp;
    if (const auto bytes = short_distance(from, *address, FrameRule::slot_bits + word_bits)) {
      return FrameRule::Slot{static_cast<std::int16_t>(*bytes >> word_bits), origin};
    }
  }
  return std::nullopt;
}

void set_sp_offset(FrameRule& rule, std::int32_t offset) noexcept { rule.sp_offset = offset; }

#pragma GCC diagnostic pop

}  // namespace

std::uintptr_t SymbolicFrame::load(std::uintptr_t address) noexcept {
  if (loads_ == addresses_.size()) return value_of(other_register);
  addresses_[loads_] = address;
  return value_of(first_load + loads_++);
}

std::optional<std::uintptr_t> SymbolicFrame::loaded_from(std::uintptr_t value) const noexcept {
  for (std::size_t i = 0; i < loads_; ++i) {
    if (value == value_of(first_load + i)) return addresses_[i];
  }
  return std::nullopt;
}

FrameRule SymbolicFrame::rule_for(const Registers& caller) const noexcept {
  const std::optional<std::uintptr_t> sp_slot = loaded_from(caller.sp);
  for (const Symbol symbol : {sp, fp}) {
    const std::uintptr_t base = value_of(symbol);
    const auto offset =
        short_distance(base, sp_slot.value_or(caller.sp), FrameRule::sp_offset_bits);
    const auto pc_slot = slot_at(loaded_from(caller.pc), base, caller.sp);
    const auto fp_slot = caller.fp == value_of(fp)
                             ? FrameRule::Slot{}
                             : slot_at(loaded_from(caller.fp), base, caller.sp);
    if (!offset || !pc_slot || !fp_slot) continue;
    FrameRule rule{.base_is_fp = symbol == fp,
                   .sp_is_saved = sp_slot.has_value(),
                   .pc = *pc_slot,
                   .fp = *fp_slot};
    set_sp_offset(rule, *offset);
    return rule;
  }
  return unknown_frame_rule;
}

}  // namespace pageledger::stacktrace

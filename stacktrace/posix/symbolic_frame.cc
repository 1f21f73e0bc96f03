#include "stacktrace/posix/symbolic_frame.h"

namespace pageledger::stacktrace {
namespace {

std::optional<FrameRule::Slot> slot_at(std::optional<std::uintptr_t> address, std::uintptr_t base,
                                       std::uintptr_t caller_sp) noexcept {
  if (!address) return std::nullopt;
  if (const auto slot = FrameRule::Slot::between(base, *address, FrameRule::saved)) return slot;
  return FrameRule::Slot::between(caller_sp, *address,
                                  FrameRule::saved | FrameRule::from_caller_sp);
}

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
    const int flags =
        (symbol == fp ? FrameRule::base_is_fp : 0) | (sp_slot ? FrameRule::indirect : 0);
    const auto size = FrameRule::Size::between(base, sp_slot.value_or(caller.sp), flags);
    const auto pc_slot = slot_at(loaded_from(caller.pc), base, caller.sp);
    const auto fp_slot = caller.fp == value_of(fp)
                             ? FrameRule::Slot{}
                             : slot_at(loaded_from(caller.fp), base, caller.sp);
    if (size && pc_slot && fp_slot) return {*size, *pc_slot, *fp_slot};
  }
  return unknown_frame_rule;
}

}  // namespace pageledger::stacktrace

#include "stacktrace/native.h"

#include "base/range.h"
#include "stacktrace/posix/libunwind.h"
#include "stacktrace/posix/machine.h"
#include "stacktrace/posix/rule_cache.h"
#include "stacktrace/posix/stack_reader.h"

namespace pageledger::stacktrace {
namespace {

constinit RuleCache known_rules;

PAGELEDGER_COLD FrameRule learn_rule(std::uintptr_t pc) noexcept {
  const std::optional<FrameRule> rule = read_frame_rule(pc);
  if (rule) known_rules.store(pc, *rule);
  return rule.value_or(unknown_frame_rule);
}

PAGELEDGER_ALWAYS_INLINE FrameRule rule_at(std::uintptr_t pc) noexcept {
  const std::optional<FrameRule> rule = known_rules.find(pc);
  return rule ? *rule : learn_rule(pc);
}

// Each step turns `frame` into its caller's, or says false at the end of the stack.

PAGELEDGER_ALWAYS_INLINE bool step_by_frame_pointer(StackReader& stack, Registers& frame) noexcept {
  // In code without frame pointers the register holds anything. These checks end most such chains.
  constexpr std::uintptr_t largest_frame = std::uintptr_t{1} << 20;
  const std::uintptr_t record = frame.fp;
  if (record - frame.sp > largest_frame || !stack.read(record, frame.fp) ||
      !stack.read(record + return_address_offset, frame.pc)) {
    return false;
  }
  frame.sp = record + frame_record_size;
  frame.pc = without_signature(frame.pc);
  return may_be_code(frame.pc) && !stack.holds(frame.pc);
}

PAGELEDGER_ALWAYS_INLINE bool step_by_rule(StackReader& stack, FrameRule rule,
                                           Registers& frame) noexcept {
  const std::uintptr_t base = rule.base_is_fp != 0 ? frame.fp : frame.sp;
  frame.sp = base + static_cast<std::uintptr_t>(rule.sp_offset);
  if (rule.sp_is_saved != 0 && !stack.read(frame.sp, frame.sp)) return false;
  const auto read_slot = [&](FrameRule::Slot slot, std::uintptr_t& value) {
    const std::uintptr_t origin = slot.origin == FrameRule::from_base ? base : frame.sp;
    return stack.read(origin + static_cast<std::uintptr_t>(slot.words) * sizeof value, value);
  };
  if (rule.pc.origin == FrameRule::not_saved || !read_slot(rule.pc, frame.pc)) return false;
  if (rule.fp.origin != FrameRule::not_saved && !read_slot(rule.fp, frame.fp)) return false;
  // An interrupted instruction is kept as if it were a call, whose return address lies past it.
  frame.pc = without_signature(frame.pc) + (rule.is_signal_frame() ? 1 : 0);
  return may_be_code(frame.pc);
}

// A step by frame pointer gives only a lower bound of the stack pointer where the frame record does
// not end its frame. The next function's own record then tells where that function's frame is.
bool recover_stack_pointer(FrameRule rule, Registers& frame) noexcept {
  if (frame_record_ends_frame || rule.base_is_fp != 0) return true;
  if (rule.fp.origin != FrameRule::from_base) return false;
  frame.sp = frame.fp - static_cast<std::uintptr_t>(rule.fp.words) * sizeof frame.fp;
  return true;
}

std::size_t walk_frame_pointers(Caller caller, std::span<Frame> frames) noexcept {
  Registers frame{base::address_of(caller.pc), current_registers().sp,
                  base::address_of(caller.frame)};
  StackReader stack(frame.sp);
  std::size_t count = 0;
  do {
    frames[count++] = frame.pc;
  } while (count < frames.size() && step_by_frame_pointer(stack, frame));
  return count;
}

// Code that no table describes, such as a JIT's, is crossed by its frame pointers. The result is 0
// if the library's own frames cannot be crossed.
PAGELEDGER_NOINLINE std::size_t walk_tables(Caller caller, std::span<Frame> frames) noexcept {
  Registers frame = current_registers();
  StackReader stack(frame.sp);
  constexpr int max_own_frames = 64;
  for (int own = 0; frame.pc != base::address_of(caller.pc); ++own) {
    // An unknown rule has no return address, and so ends the walk.
    if (own == max_own_frames || !step_by_rule(stack, rule_at(frame.pc), frame)) return 0;
  }
  std::size_t count = 0;
  for (bool guessed = false;;) {
    frames[count++] = frame.pc;
    if (count == frames.size()) return count;
    const FrameRule rule = rule_at(frame.pc);
    if (rule.unknown != 0) {
      if (!step_by_frame_pointer(stack, frame)) return count;
    } else if ((guessed && !recover_stack_pointer(rule, frame)) ||
               !step_by_rule(stack, rule, frame)) {
      return count;
    }
    guessed = rule.unknown != 0;
  }
}

}  // namespace

bool has_unwinder(Unwinder /*unwinder*/) noexcept { return true; }

std::size_t walk_native(Unwinder unwinder, Caller caller, std::span<Frame> frames) noexcept {
  const std::size_t count = unwinder == Unwinder::system ? walk_tables(caller, frames) : 0;
  return count != 0 ? count : walk_frame_pointers(caller, frames);
}

}  // namespace pageledger::stacktrace

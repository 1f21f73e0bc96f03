#include "stacktrace/depot.h"

#include "stacktrace/intern_table.h"
#include "stacktrace/runtime_frame.h"

namespace pageledger::stacktrace {
namespace {

static_assert(InternTable::id_bits == stack_id_bits);

constinit InternTable all_stacks;

}  // namespace

StackId intern(std::span<const Frame> frames) noexcept {
  return frames.empty() ? StackId::none : StackId{all_stacks.intern(frames)};
}

std::span<const Frame> frames_of(StackId id) noexcept {
  return all_stacks.words_of(static_cast<std::uint32_t>(id));
}

DepotUsage depot_usage() noexcept {
  return {.stacks = all_stacks.size(),
          .bytes = all_stacks.bytes() + runtime_names().bytes(),
          .dropped = all_stacks.refusals() + runtime_names().refusals()};
}

}  // namespace pageledger::stacktrace

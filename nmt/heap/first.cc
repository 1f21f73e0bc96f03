#include <atomic>

#include "nmt/heap/figures.h"
#include "nmt/heap/hooks.h"
#include "nmt/heap/level.h"
#include "nmt/limits.h"
#include "nmt/startup.h"
#include "os/heap/footprint.h"
#include "os/heap/lookup.h"
#include "pageledger/nmt/sampler.h"

// What holds while there is no heap and no limit is enforced.
namespace pageledger::nmt {
namespace {
constinit std::atomic<Level> level_in_force = Level::summary;
}
Level current_level() noexcept { return level_in_force; }
Level level() noexcept { return ensure_started(), current_level(); }
bool can_set_level(Level) noexcept { return true; }
bool set_level(Level level) noexcept { return level_in_force = level, true; }
void load_heap() noexcept {}
void pause_heap_for_fork() noexcept {}
void resume_heap_in_parent() noexcept {}
void resume_heap_in_child() noexcept {}
void fill_heap_usage(Tag, Usage&) noexcept {}
void fill_total_heap_usage(Usage&) noexcept {}
std::uint64_t heap_header_bytes() noexcept { return 0; }
void fill_heap_snapshot(SnapshotData&) {}
std::optional<Refusal> charge_committed(Tag, std::uint64_t) noexcept { return {}; }
void force_charge_committed(Tag, std::uint64_t) noexcept {}
void uncharge_committed(Tag, std::uint64_t) noexcept {}
std::optional<Refusal> move_committed(Tag, Tag, std::uint64_t) noexcept { return {}; }
void force_move_committed(Tag, Tag, std::uint64_t) noexcept {}
bool handle_refusal(const Refusal&, Attempt) noexcept { return false; }
bool should_inject_fault(Tag) noexcept { return false; }
void set_limit(Tag, std::uint64_t, OnLimit) noexcept {}
void set_total_limit(std::uint64_t, OnLimit) noexcept {}
void set_sample_interval(std::uint64_t) noexcept {}
}  // namespace pageledger::nmt

namespace pageledger::os {
std::optional<HeapBlock> find_heap_block(std::uintptr_t) noexcept { return {}; }
bool heap_allocator_owns(std::uintptr_t) noexcept { return false; }
}  // namespace pageledger::os

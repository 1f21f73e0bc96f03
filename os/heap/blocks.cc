#include "os/heap/blocks.h"

#include "nmt/anomaly.h"
#include "nmt/heap/counting.h"
#include "nmt/heap/sampling.h"
#include "nmt/heap/side_table.h"
#include "nmt/heap/site_counting.h"
#include "nmt/heap/visit.h"
#include "os/heap/attempt.h"
#include "os/heap/header.h"
#include "os/heap/misuse.h"

namespace pageledger::os::heap {
namespace {

using nmt::Reach;
using nmt::ThreadState;
using MaybeRefusal = std::optional<nmt::Refusal>;

nmt::Holding holding_of(const Shape& shape) noexcept {
  return {shape.tag, static_cast<std::int64_t>(shape.size), 1};
}

template <BlockKind Kind>
Shape stored_shape(const Shape& asked) noexcept {
  return Kind == BlockKind::with_header ? with_room_for_extent(asked) : asked;
}

// A header has room for a site but not for a weight. A debug build lists every bare block, to check
// what it is freed with.
template <BlockKind Kind>
bool needs_side_entry(nmt::SiteId site) noexcept {
  if (Kind == BlockKind::with_header) return nmt::is_sampled(site);
  return base::debug_build || site != nmt::SiteId::none;
}

template <BlockKind Kind>
PAGELEDGER_ALWAYS_INLINE void record_block(ThreadState* state, std::byte* start, const Shape& shape,
                                           nmt::Origin origin) noexcept {
  if (needs_side_entry<Kind>(origin.site) &&
      !nmt::add_side_entry({base::address_of(start), shape.size, shape.tag, origin})) {
    origin = {};
  }
  nmt::add_to_site(state, origin, shape.size);
  if (Kind == BlockKind::with_header) write_header({start, shape, origin.site});
}

void check_sized_free(const Block& block, const std::optional<nmt::SideEntry>& entry) noexcept {
  // A block may lack its entry once the tracker has been short of memory.
  if (entry ? entry->size != block.shape.size || entry->tag != nmt::TagIndex::of(block.shape.tag)
            : nmt::anomaly_count(nmt::Anomaly::tracker_out_of_memory) == 0) {
    end_on_wrong_sized_free(block, entry);
  }
}

template <BlockKind Kind>
PAGELEDGER_ALWAYS_INLINE void erase_block(ThreadState* state, const Block& block) noexcept {
  nmt::Origin origin{.site = block.site};
  if (Kind == BlockKind::bare || nmt::is_sampled(block.site)) {
    const std::optional<nmt::SideEntry> entry = nmt::take_side_entry(base::address_of(block.start));
    if (Kind == BlockKind::bare && base::debug_build) check_sized_free(block, entry);
    origin = entry ? entry->origin : nmt::Origin{};
  }
  nmt::remove_from_site(state, origin, block.shape.size);
  if (Kind == BlockKind::with_header) mark_freed(block);
}

// Storage is taken before it is counted, so that a request that fails leaves no peak. This keeps a
// large one from being mapped, and perhaps zeroed, only to be refused.
PAGELEDGER_ALWAYS_INLINE bool foresee_refusal(nmt::Tag tag, std::size_t growth,
                                              MaybeRefusal& refusal) noexcept {
  if (growth <= nmt::cell_window) return false;
  refusal = nmt::would_refuse(tag, growth);
  return refusal.has_value();
}

template <BlockKind Kind>
PAGELEDGER_ALWAYS_INLINE void* try_to_make(ThreadState* state, const Shape& shape, Fill fill,
                                           nmt::Origin origin, MaybeRefusal& refusal) noexcept {
  const nmt::Visit visit(state);
  if (foresee_refusal(shape.tag, shape.size, refusal)) return nullptr;
  std::byte* storage = take_storage(state, storage_for(Kind, shape), fill);
  if (storage == nullptr) return nullptr;
  if (state == nullptr ||
      !state->cells.try_count<Reach::any_tag>(shape.tag, Kind, nmt::Growth{shape.size, 1})) {
    refusal = nmt::count_change(state, {shape.tag}, holding_of(shape), Kind);
    if (refusal) {
      give_storage(state, storage, storage_for(Kind, shape));
      return nullptr;
    }
  }
  std::byte* start = storage + prefix_size(Kind, shape.alignment);
  record_block<Kind>(state, start, shape, origin);
  return start;
}

template <BlockKind Kind>
void* try_to_remake(ThreadState* state, const Block& old, Shape shape, nmt::Origin origin,
                    MaybeRefusal& refusal) noexcept {
  const nmt::Visit visit(state);
  const bool counted = counts(state);
  const bool grows = shape.size > old.shape.size;
  if (counted && grows && foresee_refusal(shape.tag, shape.size - old.shape.size, refusal)) {
    return nullptr;
  }
  std::byte* const old_storage = old.start - prefix_size(Kind, old.shape.alignment);
  std::byte* storage = old_storage;
  if (!can_reuse(old_storage, storage_for(Kind, old.shape), storage_for(Kind, shape))) {
    storage = take_storage(state, storage_for(Kind, shape), Fill::none);
    if (storage == nullptr) {
      if (grows) return nullptr;
      storage = old_storage;  // shrinking never fails
      shape.alignment = old.shape.alignment;
    }
  }
  std::byte* start = storage + prefix_size(Kind, shape.alignment);
  if (counted) {
    refusal = nmt::count_change(state, holding_of(old.shape), holding_of(shape), Kind);
    if (refusal) {
      if (storage != old_storage) give_storage(state, storage, storage_for(Kind, shape));
      return nullptr;
    }
    erase_block<Kind>(state, old);
    record_block<Kind>(state, start, shape, origin);
  }
  if (storage != old_storage) {
    std::memcpy(start, old.start, std::min(old.shape.size, shape.size));
    give_storage(state, old_storage, storage_for(Kind, old.shape));
  }
  return start;
}

}  // namespace

template <BlockKind Kind>
void* make_block(ThreadState* state, const Shape& asked, Fill fill,
                 stacktrace::Caller caller) noexcept {
  if (!is_possible(asked.size, asked.alignment)) return fail(ENOMEM);
  const Shape shape = stored_shape<Kind>(asked);
  if (fails_by_injection(state, shape.tag)) return fail(ENOMEM);
  const nmt::Origin origin =
      nmt::origin_of_allocation(state, shape.size, shape.tag, nmt::Source::heap, caller);
  return make_block_from<Kind>(state, shape, fill, origin);
}

template <BlockKind Kind>
void* make_block_from(ThreadState* state, const Shape& shape, Fill fill,
                      nmt::Origin origin) noexcept {
  return with_one_retry([&](MaybeRefusal& refusal) {
    return try_to_make<Kind>(state, shape, fill, origin, refusal);
  });
}

template <BlockKind Kind>
void* remake_block(ThreadState* state, const Block& old, const Shape& asked,
                   stacktrace::Caller caller) noexcept {
  if (!is_possible(asked.size, asked.alignment)) return fail(ENOMEM);
  const Shape shape = stored_shape<Kind>(asked);
  nmt::Origin origin;
  if (counts(state)) {
    if (shape.size > old.shape.size && fails_by_injection(state, shape.tag)) return fail(ENOMEM);
    origin = nmt::origin_of_allocation(state, shape.size, shape.tag, nmt::Source::heap, caller);
  }
  return with_one_retry([&](MaybeRefusal& refusal) {
    return try_to_remake<Kind>(state, old, shape, origin, refusal);
  });
}

template <BlockKind Kind>
void drop_block(ThreadState* state, const Block& block) noexcept {
  const nmt::Visit visit(state);
  const Shape& shape = block.shape;
  erase_block<Kind>(state, block);
  if (state == nullptr ||
      !state->cells.try_count<Reach::any_tag>(shape.tag, Kind, nmt::Shrinkage{shape.size, 1})) {
    static_cast<void>(nmt::count_change(state, holding_of(shape), {shape.tag}, Kind));
  }
  give_storage(state, block.start - prefix_size(Kind, shape.alignment), storage_for(Kind, shape));
}

template void* make_block<BlockKind::bare>(ThreadState*, const Shape&, Fill,
                                           stacktrace::Caller) noexcept;
template void* make_block<BlockKind::with_header>(ThreadState*, const Shape&, Fill,
                                                  stacktrace::Caller) noexcept;
template void* make_block_from<BlockKind::with_header>(ThreadState*, const Shape&, Fill,
                                                       nmt::Origin) noexcept;
template void* remake_block<BlockKind::bare>(ThreadState*, const Block&, const Shape&,
                                             stacktrace::Caller) noexcept;
template void* remake_block<BlockKind::with_header>(ThreadState*, const Block&, const Shape&,
                                                    stacktrace::Caller) noexcept;
template void drop_block<BlockKind::bare>(ThreadState*, const Block&) noexcept;
template void drop_block<BlockKind::with_header>(ThreadState*, const Block&) noexcept;

}  // namespace pageledger::os::heap

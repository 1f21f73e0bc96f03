// The slow path: any block, on any thread, at any level. `state` is from state_for_heap_call. At
// Level::off every block is bare.
#pragma once

#include "nmt/heap/thread_state.h"
#include "os/heap/shape.h"
#include "os/heap/storage.h"
#include "stacktrace/caller.h"

namespace pageledger::os::heap {

template <BlockKind Kind>
void* make_block(nmt::ThreadState* state, Shape shape, Fill fill,
                 stacktrace::Caller caller) noexcept;

template <BlockKind Kind>
void* remake_block(nmt::ThreadState* state, const Block& old, Shape shape,
                   stacktrace::Caller caller) noexcept;

template <BlockKind Kind>
void drop_block(nmt::ThreadState* state, const Block& block) noexcept;

}  // namespace pageledger::os::heap

#include "os/heap/footprint.h"

#include "base/allocator/granules.h"

namespace pageledger::os {

static_assert(heap_allocator_granule == base::allocator::granule_size);

bool heap_allocator_owns(std::uintptr_t address) noexcept { return base::allocator::owns(address); }

}  // namespace pageledger::os

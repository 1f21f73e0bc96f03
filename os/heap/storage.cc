#include "os/heap/storage.h"

#include "base/system.h"

namespace pageledger::os::heap {

std::byte* take_from_allocator(Storage storage, Fill fill) noexcept {
  const base::KeepLastError keep;
  // Whoever frees it may cache it, as a block of its whole class.
  if (storage.cacheable()) storage.size = nmt::class_sizes[nmt::class_of(storage.size)];
  return static_cast<std::byte*>(
      base::allocator::allocate(storage.size, storage.alignment, fill == Fill::zero));
}

void give_to_allocator(std::byte* start, Storage storage) noexcept {
  const base::KeepLastError keep;
  base::allocator::release(start, storage.size);
}

bool can_reuse(const std::byte* start, Storage now, Storage wanted) noexcept {
  if (base::allocator::watched || now.alignment != wanted.alignment) return false;
  if (now.cacheable() || wanted.cacheable()) {
    return now.cacheable() && wanted.cacheable() &&
           nmt::class_of(now.size) == nmt::class_of(wanted.size);
  }
  const std::size_t usable = base::allocator::usable_size(start);
  return wanted.size <= usable && wanted.size >= usable / 2;
}

}  // namespace pageledger::os::heap

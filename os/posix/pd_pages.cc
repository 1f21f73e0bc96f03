#include <bit>
#include <cerrno>

#include "base/cached.h"
#include "os/pd.h"
#include "os/posix/proc_file.h"
#include "os/posix/system_calls.h"

namespace pageledger::os {
namespace {

int private_flags(bool uncharged) noexcept {
  return posix::anonymous | (uncharged ? MAP_NORESERVE : 0);
}

bool give_advice(Range range, int advice) noexcept {
  return madvise(range.pointer(), range.size(), advice) == 0;
}

}  // namespace

Result<std::uintptr_t> pd_reserve(const ReserveRequest& request) noexcept {
  int flags = private_flags(request.uncharged);
  if (request.large_page_size != 0) {
    constexpr int huge_size_shift = 26;
    flags |= MAP_HUGETLB | (std::countr_zero(request.large_page_size) << huge_size_shift);
  }
  return posix::map_fresh(Range::sized(request.address, request.size),
                          posix::protection_of(request.access), flags);
}

Status pd_release(Range range) noexcept {
  return posix::memory_status(munmap(range.pointer(), range.size()),
                              "the kernel refused to unmap the pages");
}

// Mapping over the range instead would wipe committed pages, and leave a hole if it failed.
Status pd_commit(Range range, Access access) noexcept { return pd_protect(range, access, false); }

Status pd_protect(Range range, Access access, bool /*copy_on_write*/) noexcept {
  return posix::memory_status(mprotect(range.pointer(), range.size(), posix::protection_of(access)),
                              "the kernel refused to change the pages' access");
}

// mprotect and MADV_DONTNEED would keep the commit charge.
Status pd_uncommit(Range range, bool uncharged) noexcept {
  const int flags = private_flags(uncharged);
  if (mmap(range.pointer(), range.size(), PROT_NONE, flags | MAP_FIXED, -1, 0) != MAP_FAILED) {
    return {};
  }
  const int native = errno;
  if (posix::map_fresh(range, PROT_NONE, flags)) return {};  // the failure had left a hole
  errno = native;
  return posix::memory_error("the kernel refused to take the pages back");
}

Status pd_discard(Range range, Discard mode, Access /*access*/) noexcept {
  // Each of the later ones also works on pages that the one before refuses as locked.
  const bool done = (mode == Discard::lazy && give_advice(range, MADV_FREE)) ||
                    give_advice(range, MADV_DONTNEED) ||
                    (errno == EINVAL && give_advice(range, posix::madv_dontneed_locked));
  return done ? Status() : posix::memory_error("the kernel refused to drop the pages' contents");
}

Status pd_populate(Range range, bool for_writing) noexcept {
  static constinit base::Cached<bool> exists;
  if (!exists.get([] { return posix::advice_exists(posix::madv_populate_write); })) {
    return Error{Errc::unsupported, 0, "this kernel cannot populate pages"};
  }
  if (give_advice(range, for_writing ? posix::madv_populate_write : posix::madv_populate_read)) {
    return {};
  }
  return posix::memory_error("the pages could not be faulted in; has their file been cut short?");
}

void pd_flush_instruction_cache(Range bytes) noexcept {
  char* start = reinterpret_cast<char*>(bytes.pointer());
  __builtin___clear_cache(start, start + bytes.size());
}

Status pd_mark_guard(Range range) noexcept {
  if (give_advice(range, posix::madv_guard_install)) return {};
  if (errno == EINVAL) return Error{Errc::unsupported, errno, "locked pages take no guard marker"};
  return posix::memory_error("the kernel refused the guard");
}

Status pd_unmark_guard(Range range) noexcept {
  if (give_advice(range, posix::madv_guard_remove)) return {};
  return posix::memory_error("the kernel refused to remove the guard");
}

Status pd_walk_mappings(Range range, absl::FunctionRef<bool(const KernelMapping&)> visit) noexcept {
  bool empty = true;
  const auto visit_line = [&](std::string_view text) {
    empty = false;
    const std::optional<posix::MapsLine> line = posix::parse_maps_line(text);
    if (!line) return true;
    KernelMapping mapping{line->range.overlap(range), line->access, std::nullopt};
    if (mapping.range.empty()) return line->range.begin < range.end;
    // A mapping that changes between two reads of the file can be listed twice.
    range.begin = mapping.range.end;
    if (mapping.access != Access::none) mapping.committed = true;
    return visit(mapping);
  };
  // The first is empty once the main thread has exited, and qemu emulates only the first.
  const bool read = posix::for_each_line("/proc/self/maps", visit_line) &&
                    (!empty || posix::for_each_line("/proc/thread-self/maps", visit_line));
  return read ? Status() : Error{Errc::io, errno, "/proc/self/maps cannot be read"};
}

}  // namespace pageledger::os

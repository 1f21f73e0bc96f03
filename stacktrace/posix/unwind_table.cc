#include "stacktrace/posix/unwind_table.h"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <cstring>
#include <span>

#include "base/range.h"

namespace pageledger::stacktrace {
namespace {

#ifdef DLFO_EH_SEGMENT_TYPE

// It takes no lock, so it works in the child of any fork.
std::uintptr_t find_table_header(std::uintptr_t address) noexcept {
  dl_find_object object;
  if (_dl_find_object(base::pointer_to(address), &object) != 0) return 0;
  return base::address_of(object.dlfo_eh_frame);
}

#else

// Before glibc 2.35 the only way takes the loader's lock, which a fork can leave held for good.
constinit bool loader_lock_may_be_stuck = false;

std::uintptr_t find_table_header(std::uintptr_t address) noexcept {
  const auto visit = [](dl_phdr_info* module, std::size_t, void* address_then_header) {
    auto& value = *static_cast<std::uintptr_t*>(address_then_header);
    bool holds_address = false;
    std::uintptr_t header = 0;
    for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
      const auto range = base::Range::sized(module->dlpi_addr + segment.p_vaddr, segment.p_memsz);
      if (segment.p_type == PT_LOAD && range.contains(value)) holds_address = true;
      if (segment.p_type == PT_GNU_EH_FRAME) header = range.begin;
    }
    if (holds_address) value = header;
    return holds_address ? 1 : 0;
  };
  return !loader_lock_may_be_stuck && dl_iterate_phdr(visit, &address) != 0 ? address : 0;
}

#endif

}  // namespace

std::optional<UnwindTable> find_unwind_table(std::uintptr_t address) noexcept {
  const std::uintptr_t start = find_table_header(address);
  if (start == 0) return std::nullopt;
  struct {
    std::array<std::uint8_t, 4> format;
    std::int32_t frames_offset;
    std::uint32_t entry_count;
  } header{};
  std::memcpy(&header, base::pointer_to(start), sizeof header);
  // Version 1, with the 4-byte encodings that every linker writes and libunwind's search expects.
  constexpr std::array<std::uint8_t, 4> searchable{1, 0x1b, 0x03, 0x3b};
  if (header.format != searchable) return std::nullopt;
  return UnwindTable{start, start + sizeof header, header.entry_count * (2 * sizeof(std::int32_t))};
}

void note_fork_for_unwind_tables() noexcept {
#ifndef DLFO_EH_SEGMENT_TYPE
  loader_lock_may_be_stuck = true;
#endif
}

}  // namespace pageledger::stacktrace

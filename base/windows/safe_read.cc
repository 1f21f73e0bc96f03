#include "base/safe_read.h"

#include <windows.h>

#include "base/range.h"
#include "base/system.h"

namespace pageledger::base {

bool copy_if_readable(std::uintptr_t address, std::span<std::byte> bytes) noexcept {
  const KeepLastError keep;
  const Range source = Range::sized(address, bytes.size());
  if (source.empty()) return bytes.empty();
  // Reading a one-shot guard page would disarm it, and Wine reads pages that have no access.
  for (std::uintptr_t at = source.begin; at < source.end;) {
    MEMORY_BASIC_INFORMATION run{};
    if (VirtualQuery(pointer_to(at), &run, sizeof run) == 0 || run.State != MEM_COMMIT ||
        (run.Protect & (PAGE_GUARD | PAGE_NOACCESS)) != 0) {
      return false;
    }
    at = address_of(run.BaseAddress) + run.RegionSize;
  }
  return ReadProcessMemory(GetCurrentProcess(), source.pointer(), bytes.data(), bytes.size(),
                           nullptr) != 0;
}

}  // namespace pageledger::base

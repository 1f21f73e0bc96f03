#include "base/process.h"

#include <windows.h>

#include <psapi.h>

#include "base/system.h"

namespace pageledger::base {

std::uint64_t resident_bytes() noexcept {
  const KeepLastError keep;
  PROCESS_MEMORY_COUNTERS counters{};
  K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  return counters.WorkingSetSize;
}

void fence_all_threads() noexcept { FlushProcessWriteBuffers(); }

}  // namespace pageledger::base

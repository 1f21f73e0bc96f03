#include "tests/os/inspect/raw.h"

#include <gtest/gtest.h>
#include <windows.h>
// It needs windows.h first.
#include <psapi.h>

namespace pageledger::test::raw {

const bool reading_takes_memory = true;

std::byte* map_at(void* address, std::size_t size) {
  void* start = VirtualAlloc(address, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  EXPECT_EQ(start, address);
  return static_cast<std::byte*>(start);
}

void make_read_only(void* address, std::size_t size) {
  DWORD old = 0;
  EXPECT_TRUE(VirtualProtect(address, size, PAGE_READONLY, &old));
}

void commit(void* address, std::size_t size) {
  EXPECT_EQ(VirtualAlloc(address, size, MEM_COMMIT, PAGE_READWRITE), address);
}

void uncommit(void* address, std::size_t size) {
  EXPECT_TRUE(VirtualFree(address, size, MEM_DECOMMIT));
}

std::uint64_t rss() {
  PROCESS_MEMORY_COUNTERS process{};
  EXPECT_TRUE(GetProcessMemoryInfo(GetCurrentProcess(), &process, sizeof process));
  return process.WorkingSetSize;
}

}  // namespace pageledger::test::raw

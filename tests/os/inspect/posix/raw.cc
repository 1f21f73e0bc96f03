#include "tests/os/inspect/raw.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <fstream>
#include <string>

namespace pageledger::test::raw {

const bool reading_takes_memory = false;

std::byte* map_at(void* address, std::size_t size) {
  void* start = mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT_EQ(start, address);
  return static_cast<std::byte*>(start);
}

void make_read_only(void* address, std::size_t size) {
  EXPECT_EQ(mprotect(address, size, PROT_READ), 0);
}

void commit(void* address, std::size_t size) {
  EXPECT_EQ(mprotect(address, size, PROT_READ | PROT_WRITE), 0);
}

void uncommit(void* address, std::size_t size) { EXPECT_EQ(mprotect(address, size, PROT_NONE), 0); }

// From smaps_rollup, since the figure in the status file may lag.
std::uint64_t rss() {
  std::ifstream file("/proc/thread-self/smaps_rollup");
  std::string word;
  while (file >> word && word != "Rss:") {
  }
  std::uint64_t kilobytes = 0;
  EXPECT_TRUE(file >> kilobytes);
  return kilobytes * 1024;
}

}  // namespace pageledger::test::raw

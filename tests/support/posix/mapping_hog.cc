#include "tests/support/mapping_hog.h"

#include <sys/mman.h>

#include <fstream>

#include "base/compiler.h"
#include "tests/support/sizes.h"
#include "tests/support/system.h"

namespace pageledger::test {
namespace {

std::size_t mapping_limit() {
  std::size_t limit = 0;
  std::ifstream("/proc/sys/vm/max_map_count") >> limit;
  return limit;
}

}  // namespace

const char* MappingHog::obstacle() {
  if (PAGELEDGER_TSAN) return "TSan ends the process when it cannot map its shadow memory";
  if (is_emulated()) return "the emulator needs mappings of its own to go on";
  if (mapping_limit() > 2'000'000) return "vm.max_map_count is too high to reach";
  return nullptr;
}

MappingHog::MappingHog(std::size_t spare) {
  mappings_.reserve(mapping_limit() + 1);
  while (mappings_.size() < mappings_.capacity()) {
    // Neighbours with different access do not merge, and nothing else is executable only.
    const int access = mappings_.size() % 2 == 0 ? PROT_EXEC : PROT_READ | PROT_EXEC;
    void* page = mmap(nullptr, pages(1), access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) break;
    mappings_.push_back(page);
  }
  for (; spare > 0 && !mappings_.empty(); --spare) {
    munmap(mappings_.back(), pages(1));
    mappings_.pop_back();
  }
}

MappingHog::~MappingHog() {
  for (void* page : mappings_) munmap(page, pages(1));
}

}  // namespace pageledger::test

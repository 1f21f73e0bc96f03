#include "tests/torture/hardship.h"

#include "tests/support/sizes.h"
#include "tests/torture/system.h"
#include "tests/torture/threads.h"

namespace pageledger::torture {

std::uint64_t held_by(const nmt::Usage& usage) {
  return usage.committed + usage.heap_bytes + usage.arena_bytes;
}

Hardship::Hardship(Kind wanted, test::Random& random) : kind_(wanted) {
  const std::size_t spare = random.below(test::mib);
  if (wanted == Kind::total_limit) {
    nmt::set_total_limit(held_by(nmt::total()) + spare);
  } else if (wanted == Kind::mappings && !sanitized && test::MappingHog::obstacle() == nullptr) {
    hog_.emplace(random.below(30));
  } else if (wanted != Kind::kernel_memory || !cap_kernel_memory(spare)) {
    kind_ = Kind::none;
  }
}

Hardship::~Hardship() {
  if (kind_ == Kind::total_limit) nmt::set_total_limit(nmt::no_limit);
  if (kind_ == Kind::kernel_memory) cap_kernel_memory(std::nullopt);
}

model::Circumstances Hardship::circumstances() const {
  return {.alone = false,
          .kernel_is_short = kind_ == Kind::kernel_memory || kind_ == Kind::mappings,
          .total_is_limited = kind_ == Kind::total_limit};
}

}  // namespace pageledger::torture

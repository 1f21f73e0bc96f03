#include "tests/support/mapping_hog.h"

#include <stdexcept>

namespace pageledger::test {

const char* MappingHog::obstacle() { return "Windows has no limit on mappings"; }

MappingHog::MappingHog(std::size_t /*spare*/) { throw std::logic_error(obstacle()); }
MappingHog::~MappingHog() = default;

}  // namespace pageledger::test

// Running out of mappings.
#pragma once

#include <cstddef>
#include <vector>

namespace pageledger::test {

// Holds all but about `spare` of the mappings that the system allows a process.
class MappingHog {
 public:
  // Why it cannot be done on this system, or null.
  static const char* obstacle();

  explicit MappingHog(std::size_t spare);
  ~MappingHog();
  MappingHog(const MappingHog&) = delete;
  MappingHog& operator=(const MappingHog&) = delete;

 private:
  std::vector<void*> mappings_;
};

}  // namespace pageledger::test

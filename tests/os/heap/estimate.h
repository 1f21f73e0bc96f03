// Judging what a sampler says against what really happened.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tests/os/heap/sites.h"

namespace pageledger::test {

// The blocks that were really allocated, and how widely a fair sampler's estimate of them scatters.
class Truth {
 public:
  void add(std::size_t count, std::size_t size, std::uint64_t interval);

  double bytes() const { return bytes_; }
  double bytes_error() const;

  // Each holds if bytes and blocks are within four standard errors, and the site's error bar is
  // about one. Each also fails if there were so few samples that a bias of 5% could have passed.
  Verdict matches_live(const Site& site) const;
  Verdict matches_allocated(const Site& site) const;

 private:
  Verdict matches(std::uint64_t bytes, std::uint64_t blocks, std::uint64_t error) const;

  double bytes_ = 0;
  double blocks_ = 0;
  double bytes_variance_ = 0;
  double blocks_variance_ = 0;
};

// The chance that a block is sampled.
double chance_of(std::size_t size, std::uint64_t interval);

}  // namespace pageledger::test

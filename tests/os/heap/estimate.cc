#include "tests/os/heap/estimate.h"

#include <cmath>

namespace pageledger::test {

double chance_of(std::size_t size, std::uint64_t interval) {
  return 1 - std::exp(-static_cast<double>(size) / static_cast<double>(interval));
}

void Truth::add(std::size_t count, std::size_t size, std::uint64_t interval) {
  const auto blocks = static_cast<double>(count);
  const auto each = static_cast<double>(size);
  // A block counts as 1 / p blocks with probability p, which has the variance (1 - p) / p.
  const double variance = blocks * (1 / chance_of(size, interval) - 1);
  blocks_ += blocks;
  bytes_ += blocks * each;
  blocks_variance_ += variance;
  bytes_variance_ += variance * each * each;
}

double Truth::bytes_error() const { return std::sqrt(bytes_variance_); }

Verdict Truth::matches_live(const Site& site) const {
  return matches(site.bytes, site.blocks, site.bytes_error);
}

Verdict Truth::matches_allocated(const Site& site) const {
  return matches(site.allocated_bytes, site.allocated_blocks, site.allocated_bytes_error);
}

Verdict Truth::matches(std::uint64_t bytes, std::uint64_t blocks, std::uint64_t error) const {
  const auto is_near = [](std::uint64_t found, double expected, double tolerance) {
    return std::abs(static_cast<double>(found) - expected) <= tolerance;
  };
  // A biased estimate must lie as far outside the tolerance as a fair one lies inside.
  if (2 * 4 * bytes_error() > 0.05 * bytes_) {
    return Verdict(false) << "too few samples: the standard error is " << bytes_error() / bytes_;
  }
  return Verdict(is_near(bytes, bytes_, 4 * bytes_error()) &&
                 is_near(blocks, blocks_, 4 * std::sqrt(blocks_variance_)) &&
                 is_near(error, bytes_error(), 0.1 * bytes_error()))
         << "the site has " << bytes << " +/- " << error << " bytes in " << blocks
         << " blocks; the truth is " << bytes_ << " +/- " << bytes_error() << " in " << blocks_;
}

}  // namespace pageledger::test

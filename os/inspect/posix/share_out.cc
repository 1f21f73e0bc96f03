#include "os/inspect/posix/share_out.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "os/inspect/posix/page_reader.h"

namespace pageledger::os {
namespace {

using PartFigure = std::uint64_t Part::*;

std::uint64_t sum_of(std::span<const Part> parts, PartFigure figure) noexcept {
  std::uint64_t sum = 0;
  for (const Part& part : parts) sum += part.*figure;
  return sum;
}

// Gives each part as much as was seen in it, or its share of `amount` if that is less than all that
// was seen. Returns the rest.
std::uint64_t hand_out(std::uint64_t amount, std::span<const Part> seen, std::span<Part> parts,
                       PartFigure figure) noexcept {
  std::uint64_t seen_left = sum_of(seen, figure);
  for (std::size_t index = 0; index < parts.size() && seen_left != 0; ++index) {
    std::uint64_t share = seen[index].*figure;
    const double fraction = static_cast<double>(share) / static_cast<double>(seen_left);
    const bool scarce = amount < seen_left;
    seen_left -= share;
    if (scarce) share = static_cast<std::uint64_t>(static_cast<double>(amount) * fraction);
    parts[index].*figure += share;
    amount -= share;
  }
  return amount;
}

}  // namespace

void share_out(const Part& whole, std::span<Part> parts, const Pagemap& pagemap,
               std::size_t page_size) {
  if (whole.resident == 0 && whole.swapped == 0) return;
  std::vector<Part> certain(parts.begin(), parts.end());
  std::vector<Part> possible = certain;
  const auto sight = [&](base::Range bytes) {
    if (!bytes.empty()) sight_pages(pagemap, page_size, bytes, {certain, possible});
  };

  // The largest part may be terabytes. It has what the others lack, if they leave no doubt.
  Part& largest = *std::max_element(
      possible.begin(), possible.end(),
      [](const Part& one, const Part& other) { return one.range.size() < other.range.size(); });
  sight({whole.range.begin, largest.range.begin});
  sight({largest.range.end, whole.range.end});
  const bool swap_in_doubt = whole.swapped != 0 && sum_of(possible, &Part::swapped) != 0;
  if (sum_of(possible, &Part::resident) == 0 && !swap_in_doubt) {
    largest.resident = largest.swapped = largest.range.size();
  } else {
    sight(largest.range);
  }

  hand_out(hand_out(whole.resident, certain, parts, &Part::resident), possible, parts,
           &Part::resident);
  // mincore does not see swap, which can be wherever nothing is resident.
  if (pagemap.descriptor() < 0) {
    for (std::size_t index = 0; index < parts.size(); ++index) {
      possible[index].swapped = parts[index].range.size() - parts[index].resident;
    }
  }
  hand_out(whole.swapped, possible, parts, &Part::swapped);
}

}  // namespace pageledger::os

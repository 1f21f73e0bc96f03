#include "nmt/pages/copy.h"

#include "base/fixed_text.h"
#include "nmt/pages/backings.h"
#include "nmt/pages/region_map.h"

namespace pageledger::nmt {
namespace {

struct CopiedBacking {
  base::FixedText<max_backing_name> name;
  BackingFacts facts;
  std::size_t runs = 0;
};

struct BackingCopy {
  std::vector<CopiedBacking> backings;
  std::vector<BackingRun> runs;
};

// How much room a copy needs.
struct CopySizes {
  std::size_t intervals = 0;
  std::size_t tags = 0;
  std::size_t backings = 0;
  std::size_t runs = 0;
};

CopySizes measure_pages() noexcept {
  CopySizes sizes{.intervals = interval_count(), .tags = tag_count()};
  for_each_backing([&](const BackingFacts& /*facts*/) { ++sizes.backings; },
                   [&](const BackingRun& /*run*/) { ++sizes.runs; });
  return sizes;
}

// With some to spare, and already faulted in, so that the lock is held for the copying alone.
template <class T>
void make_room(std::vector<T>& items, std::size_t count) {
  items.resize(count + count / 8 + 16);
  items.clear();
}

// Copies if everything fits, and otherwise says what would.
std::optional<CopySizes> try_copy(PageCopy& copy, BackingCopy& backings) noexcept {
  const Transaction transaction;
  const CopySizes sizes = measure_pages();
  if (sizes.intervals > copy.intervals.capacity() || sizes.tags > copy.tags.capacity() ||
      sizes.backings > backings.backings.capacity() || sizes.runs > backings.runs.capacity()) {
    return sizes;
  }
  copy.map_size = sizes.intervals;
  append_intervals(copy.intervals);
  copy.total = total_page_usage();
  for (std::size_t index = 0; index < sizes.tags; ++index) {
    TagRow& row = copy.tags.emplace_back();
    row.usage = page_usage(TagIndex::tag_at(index));
    row.threads = registered_threads(TagIndex::tag_at(index));
  }
  for_each_backing(
      [&](const BackingFacts& facts) {
        CopiedBacking& backing = backings.backings.emplace_back();
        backing.name << facts.name;
        backing.facts = facts;
      },
      [&](const BackingRun& run) {
        backings.runs.push_back(run);
        ++backings.backings.back().runs;
      });
  return std::nullopt;
}

std::vector<BackingRow> backing_rows(const BackingCopy& copy) {
  std::vector<BackingRow> rows;
  auto run = copy.runs.begin();
  for (const CopiedBacking& backing : copy.backings) {
    BackingRow& row = rows.emplace_back();
    row.name = backing.name.view();
    row.tag = TagIndex::of(backing.facts.tag);
    row.size = backing.facts.size;
    row.stack = static_cast<StackIndex>(backing.facts.stack);
    for (std::size_t i = 0; i < backing.runs; ++i, ++run) {
      row.committed.push_back({run->offsets, static_cast<StackIndex>(run->state.stack)});
    }
  }
  return rows;
}

}  // namespace

PageCopy copy_pages() {
  PageCopy copy;
  BackingCopy backings;
  while (const std::optional<CopySizes> needed = try_copy(copy, backings)) {
    make_room(copy.intervals, needed->intervals);
    make_room(copy.tags, needed->tags);
    make_room(backings.backings, needed->backings);
    make_room(backings.runs, needed->runs);
  }
  copy.backings = backing_rows(backings);
  return copy;
}

}  // namespace pageledger::nmt

#include "tools/nmt/growth.h"

#include <algorithm>
#include <utility>

#include "nmt/report/site_changes.h"

namespace pageledger::tool {
namespace {

TagGrowth growth_of(nmt::TagRow now, const nmt::Usage& first, const nmt::Usage& previous,
                    double seconds) {
  const auto since = [held = bytes_held(now.usage)](const nmt::Usage& then) {
    return static_cast<double>(held) - static_cast<double>(bytes_held(then));
  };
  return {std::move(now), since(first), seconds > 0 ? since(previous) / seconds : 0};
}

// In one process a tag keeps its index, and new ones come last.
nmt::Usage usage_at(const nmt::SnapshotData& data, std::size_t tag) {
  return tag < data.tags.size() ? data.tags[tag].usage : nmt::Usage{};
}

}  // namespace

TagGrowth total_growth(const Series& series) {
  nmt::TagRow total{};
  total.name = "(all tags)";
  total.usage = series.now.total;
  total.limit = series.now.total_limit;
  if (series.now.process) total.residency = {.resident = series.now.process->tracked_pages};
  return growth_of(std::move(total), series.first.total, series.previous.total,
                   series.seconds_since_previous);
}

std::vector<TagGrowth> tag_growth(const Series& series) {
  std::vector<TagGrowth> tags;
  for (std::size_t tag = 0; tag < series.now.tags.size(); ++tag) {
    const nmt::Usage first = usage_at(series.first, tag);
    if (series.now.tags[tag].usage == nmt::Usage{} && first == nmt::Usage{}) continue;
    tags.push_back(growth_of(series.now.tags[tag], first, usage_at(series.previous, tag),
                             series.seconds_since_previous));
  }
  std::stable_sort(tags.begin(), tags.end(), [](const TagGrowth& one, const TagGrowth& other) {
    return std::pair(one.since_start, bytes_held(one.now.usage)) >
           std::pair(other.since_start, bytes_held(other.now.usage));
  });
  return tags;
}

std::vector<SiteGrowth> site_growth(const Series& series, std::size_t count) {
  const nmt::Symbolized first(series.first);
  const nmt::Symbolized now(series.now);
  std::vector<SiteGrowth> sites;
  for (const nmt::SiteChange& change : nmt::site_changes(first, now)) {
    if (sites.size() == count) break;
    if (change.now.bytes <= change.before.bytes) continue;
    SiteGrowth site{series.now.tags[change.now.tag].name,
                    change.now.kind,
                    change.now.bytes - change.before.bytes,
                    change.now.bytes_error != 0,
                    {}};
    for (const nmt::FrameIndex frame : now.stacks.frames_of(change.now.stack)) {
      site.frames.push_back(series.now.stack_table.frames[frame]);
    }
    sites.push_back(std::move(site));
  }
  return sites;
}

}  // namespace pageledger::tool

#include "nmt/report/grown_sites.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

namespace pageledger::nmt {
namespace {

struct ExactGrowth {
  GrownSite whole;  // all of a tag's heap or arenas
  bool has_site = false;
};

using ExactGrowths = std::map<std::pair<TagRowIndex, MemoryKind>, ExactGrowth>;

ExactGrowths exact_growths(const SnapshotData& before, const SnapshotData& after) {
  std::map<std::string_view, Usage> earlier;
  for (const TagRow& tag : before.tags) earlier.emplace(tag.name, tag.usage);
  ExactGrowths growths;
  for (TagRowIndex tag = 0; tag < after.tags.size(); ++tag) {
    for (const auto& [kind, field] : {std::pair(MemoryKind::heap, &Usage::heap_bytes),
                                      std::pair(MemoryKind::arena, &Usage::arena_bytes)}) {
      const std::uint64_t bytes = after.tags[tag].usage.*field;
      const std::uint64_t then = earlier[after.tags[tag].name].*field;
      growths[{tag, kind}].whole = {{tag, kind, 0, bytes}, bytes - std::min(bytes, then)};
    }
  }
  return growths;
}

}  // namespace

std::vector<GrownSite> grown_sites(const Symbolized& before, const Symbolized& after) {
  ExactGrowths exact = exact_growths(before.data, after.data);
  std::vector<GrownSite> sites;
  for (const SiteChange& change : site_changes(before, after)) {
    if (change.now.bytes <= change.before.bytes) continue;
    GrownSite& site =
        sites.emplace_back(GrownSite{change.now, change.now.bytes - change.before.bytes});
    const auto tag = exact.find({site.now.tag, site.now.kind});
    if (tag == exact.end()) continue;
    tag->second.has_site = true;
    // A change to level detail moves earlier blocks to the empty stack, which is no growth.
    if (site.now.bytes_error != 0 || site.now.stack == 0) {
      site.growth = std::min(site.growth, tag->second.whole.growth);
    }
  }
  for (const auto& [key, tag] : exact) {
    if (!tag.has_site) sites.push_back(tag.whole);
  }
  std::erase_if(sites, [](const GrownSite& site) { return site.growth == 0; });
  std::stable_sort(sites.begin(), sites.end(), [](const GrownSite& one, const GrownSite& other) {
    return one.growth > other.growth;
  });
  return sites;
}

}  // namespace pageledger::nmt

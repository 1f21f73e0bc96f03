#include "tests/os/heap/sites.h"

#include "tests/os/heap/fixture.h"

namespace pageledger::test {
namespace {

void walk_to_place(void* place, nmt::StackBuilder& stack) {
  stack.add_return_address(*static_cast<Place*>(place));
}

}  // namespace

At::At(Place place)
    : place_(place), outer_(nmt::set_thread_stack_walker({walk_to_place, &place_})) {}

At::~At() { nmt::set_thread_stack_walker(outer_); }

std::vector<Site> sites_of(nmt::Tag tag, nmt::SiteKind kind) {
  const nmt::Snapshot snapshot = nmt::snapshot();
  const nmt::SnapshotData& data = nmt::SnapshotAccess::data(snapshot);
  std::vector<Site> sites;
  for (const nmt::SiteRow& row : data.sites) {
    if (row.kind != kind || data.tags[row.tag].name != tag.name()) continue;
    sites.push_back({row, {}});
    for (const std::uint32_t frame : data.stack_table.stacks[row.stack]) {
      sites.back().frames.push_back(data.stack_table.frames[frame]);
    }
  }
  return sites;
}

Site site_at(Place place, nmt::Tag tag, nmt::SiteKind kind) {
  for (const Site& site : sites_of(tag, kind)) {
    if (site.place() == place) return site;
  }
  return {};
}

Verdict has_exactly(const Site& site, std::uint64_t bytes, std::uint64_t blocks) {
  if (site.bytes == bytes && site.blocks == blocks && site.bytes_error == 0) return Verdict(true);
  return Verdict(false) << "the site has " << site.bytes << " +/- " << site.bytes_error
                        << " bytes in " << site.blocks << " blocks, not " << bytes << " in "
                        << blocks;
}

Verdict sites_add_up_to(nmt::Tag tag) {
  std::uint64_t bytes = 0;
  std::uint64_t blocks = 0;
  for (const Site& site : sites_of(tag)) {
    bytes += site.bytes;
    blocks += site.blocks;
  }
  return holds_heap(tag, bytes, blocks);
}

}  // namespace pageledger::test

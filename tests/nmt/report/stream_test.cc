#include <stdexcept>

#include "tests/nmt/report/examples.h"

namespace pageledger::nmt::examples {
namespace {

Snapshot with_many_sites() {
  SnapshotData data = runtime();
  const SiteRow first = data.sites.front();
  for (int copy = 0; copy < 3000; ++copy) {
    const auto stack = static_cast<StackIndex>(data.stack_table.stacks.size());
    data.stack_table.stacks.emplace_back(1 + copy % 40, 0);
    SiteRow& site = data.sites.emplace_back(first);
    site.stack = stack;
  }
  return SnapshotAccess::wrap(std::move(data));
}

TEST(Stream, GivesTheBytesOfTheReportInEachFormat) {
  using enum Format;
  const Snapshot snapshot = with_many_sites();
  for (const Format format : {summary, detail, json, openmetrics, pprof, folded, html, map}) {
    std::string joined;
    stream_report(snapshot, format, [&](std::string_view piece) { joined += piece; }, {.scale = 1});
    EXPECT_TRUE(joined == report(snapshot, format, {.scale = 1})) << name(format);
  }
}

TEST(Stream, GivesTheBytesOfADiff) {
  const Snapshot snapshot = with_many_sites();
  for (const DiffFormat format : {DiffFormat::summary, DiffFormat::detail}) {
    std::string joined;
    stream_report_diff({}, snapshot, format, [&](std::string_view piece) { joined += piece; });
    EXPECT_TRUE(joined == report_diff({}, snapshot, format));
  }
}

TEST(Stream, NeverHoldsALongTextWhole) {
  const Snapshot snapshot = with_many_sites();
  for (const Format format : {Format::detail, Format::folded}) {
    std::size_t pieces = 0;
    stream_report(snapshot, format, [&](std::string_view piece) {
      EXPECT_LT(piece.size(), 70 * kb);
      ++pieces;
    });
    EXPECT_GT(pieces, 3U) << name(format);
  }
}

TEST(Stream, GivesNoPieceOfAnEmptyReport) {
  int calls = 0;
  stream_report({}, Format::folded, [&](std::string_view /*piece*/) { ++calls; });
  EXPECT_EQ(calls, 0);
}

TEST(Stream, EndsWhenTheSinkThrows) {
  int calls = 0;
  const auto full_disk = [&](std::string_view /*piece*/) {
    ++calls;
    throw std::runtime_error("no room");
  };
  EXPECT_THROW(stream_report(with_many_sites(), Format::detail, full_disk), std::runtime_error);
  EXPECT_EQ(calls, 1);
}

}  // namespace
}  // namespace pageledger::nmt::examples

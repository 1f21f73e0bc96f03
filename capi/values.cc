#include "capi/values.h"

#include "nmt/anomaly.h"
#include "pageledger.h"
#include "pageledger/nmt/level.h"
#include "pageledger/nmt/limits.h"
#include "pageledger/nmt/report.h"
#include "pageledger/os/advice.h"
#include "pageledger/os/pages.h"

namespace pageledger::capi {
namespace {

template <class Enum>
constexpr bool same(int constant, Enum enumerator) {
  return constant == static_cast<int>(enumerator);
}

// The wrappers cast between the two forms, and the C values are fixed for good.
static_assert(same(PAGELEDGER_INVALID_ARGUMENT, os::Errc::invalid_argument) &&
              same(PAGELEDGER_NOT_RESERVED, os::Errc::not_reserved) &&
              same(PAGELEDGER_NOT_COMMITTED, os::Errc::not_committed) &&
              same(PAGELEDGER_ADDRESS_TAKEN, os::Errc::address_taken) &&
              same(PAGELEDGER_OUT_OF_MEMORY, os::Errc::out_of_memory) &&
              same(PAGELEDGER_LIMIT_EXCEEDED, os::Errc::limit_exceeded) &&
              same(PAGELEDGER_DENIED, os::Errc::denied) &&
              same(PAGELEDGER_UNSUPPORTED, os::Errc::unsupported) &&
              same(PAGELEDGER_IO, os::Errc::io));
static_assert(same(PAGELEDGER_LEVEL_OFF, nmt::Level::off) &&
              same(PAGELEDGER_LEVEL_SUMMARY, nmt::Level::summary) &&
              same(PAGELEDGER_LEVEL_DETAIL, nmt::Level::detail));
static_assert(same(PAGELEDGER_ACCESS_NONE, os::Access::none) &&
              same(PAGELEDGER_ACCESS_READ, os::Access::read) &&
              same(PAGELEDGER_ACCESS_READ_WRITE, os::Access::read_write) &&
              same(PAGELEDGER_ACCESS_READ_EXECUTE, os::Access::read_execute) &&
              same(PAGELEDGER_ACCESS_READ_WRITE_EXECUTE, os::Access::read_write_execute));
static_assert(same(PAGELEDGER_PLACE_ANYWHERE, os::Placement::Kind::anywhere) &&
              same(PAGELEDGER_PLACE_HINT, os::Placement::Kind::hint) &&
              same(PAGELEDGER_PLACE_EXACTLY, os::Placement::Kind::exactly) &&
              same(PAGELEDGER_PLACE_WITHIN, os::Placement::Kind::within));
static_assert(same(PAGELEDGER_NUMA_ANY, os::Numa::Kind::any) &&
              same(PAGELEDGER_NUMA_NODE, os::Numa::Kind::node) &&
              same(PAGELEDGER_NUMA_INTERLEAVED, os::Numa::Kind::interleaved));
static_assert(same(PAGELEDGER_DISCARD_ZERO, os::Discard::zero) &&
              same(PAGELEDGER_DISCARD_LAZY, os::Discard::lazy));
static_assert(same(PAGELEDGER_ADVICE_HUGE_PAGES, os::Advice::huge_pages) &&
              same(PAGELEDGER_ADVICE_NO_HUGE_PAGES, os::Advice::no_huge_pages) &&
              same(PAGELEDGER_ADVICE_NO_DUMP, os::Advice::no_dump) &&
              same(PAGELEDGER_ADVICE_DUMP, os::Advice::dump) &&
              same(PAGELEDGER_ADVICE_NAME_BY_TAG, os::Advice::name_by_tag) &&
              same(PAGELEDGER_ADVICE_NO_NAME, os::Advice::no_name));
static_assert(same(PAGELEDGER_PAGES_EXPLICIT, os::LargePages::Kind::explicit_pages) &&
              same(PAGELEDGER_PAGES_TRANSPARENT, os::LargePages::Kind::transparent) &&
              same(PAGELEDGER_PAGES_ORDINARY, os::LargePages::Kind::ordinary));
static_assert(same(PAGELEDGER_ON_LIMIT_FAIL, nmt::OnLimit::fail) &&
              same(PAGELEDGER_ON_LIMIT_FATAL, nmt::OnLimit::fatal) &&
              PAGELEDGER_NO_LIMIT == nmt::no_limit);
static_assert(same(PAGELEDGER_FORMAT_SUMMARY, nmt::Format::summary) &&
              same(PAGELEDGER_FORMAT_DETAIL, nmt::Format::detail) &&
              same(PAGELEDGER_FORMAT_JSON, nmt::Format::json) &&
              same(PAGELEDGER_FORMAT_OPENMETRICS, nmt::Format::openmetrics) &&
              same(PAGELEDGER_FORMAT_PPROF, nmt::Format::pprof) &&
              same(PAGELEDGER_FORMAT_FOLDED, nmt::Format::folded) &&
              same(PAGELEDGER_FORMAT_HTML, nmt::Format::html) &&
              same(PAGELEDGER_FORMAT_MAP, nmt::Format::map));
static_assert(same(PAGELEDGER_FORMAT_SUMMARY, nmt::DiffFormat::summary) &&
              same(PAGELEDGER_FORMAT_DETAIL, nmt::DiffFormat::detail));

}  // namespace

nmt::Tag check_new_tag(pageledger_tag tag) noexcept {
  const auto count = static_cast<std::uint32_t>(nmt::tag_count());
  if (tag.index >= count) {
    nmt::count_anomaly(nmt::Anomaly::made_up_tag);
    return {};
  }
  tags_seen.store(count, std::memory_order_relaxed);
  return nmt::TagIndex::tag_at(tag.index);
}

pageledger_usage to_c(const nmt::Usage& usage) noexcept {
  return {.struct_size = sizeof(pageledger_usage),
          .reserved = usage.reserved,
          .committed = usage.committed,
          .peak_committed = usage.peak_committed,
          .mapped = usage.mapped,
          .heap_bytes = usage.heap_bytes,
          .heap_blocks = usage.heap_blocks,
          .peak_heap_bytes = usage.peak_heap_bytes,
          .arena_bytes = usage.arena_bytes,
          .arenas = usage.arenas,
          .peak_arena_bytes = usage.peak_arena_bytes};
}

}  // namespace pageledger::capi

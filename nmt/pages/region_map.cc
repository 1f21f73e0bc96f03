#include "nmt/pages/region_map.h"

#include "nmt/anomaly.h"
#include "nmt/pages/changes.h"
#include "nmt/pages/guards.h"
#include "nmt/pages/interval_map.h"
#include "nmt/pages/sole_interval.h"

namespace pageledger::nmt {
namespace {

constinit PooledIntervalMap<Attributes> region_map;
constinit std::uint32_t last_reservation_id = 0;

// A negative size takes away.
PageDelta figures_of(Attributes attributes, std::int64_t size) noexcept {
  return {.reserved = attributes.counted() ? size : 0,
          .committed = attributes.state() == State::committed ? size : 0,
          .mapped = attributes.state() == State::mapped ? size : 0};
}

// Adds up changes for as long as they are to one tag, as they nearly always are.
class DeltaRun {
 public:
  void add(Attributes attributes, std::int64_t size) noexcept {
    if (attributes.tag() != tag_) [[unlikely]] {
      flush();
      tag_ = attributes.tag();
    }
    sum_ = sum_ + figures_of(attributes, size);
  }
  void flush() noexcept {
    if ((sum_.reserved | sum_.committed | sum_.mapped) != 0) count_pages(tag_, sum_);
    sum_ = {};
  }

 private:
  Tag tag_;
  PageDelta sum_;
};

}  // namespace

Interval interval_at(std::uintptr_t address) noexcept {
  const auto entry = region_map.at(address);
  return {entry.range, entry.value};
}

std::size_t interval_count() noexcept { return region_map.size(); }

void append_intervals(std::vector<Interval>& intervals) noexcept {
  region_map.for_each([&](const auto& entry) { intervals.push_back({entry.range, entry.value}); });
}

bool prepare_region_map(Need need) noexcept {
  return region_map.prepare(bytes_for(need)) && prepare_guard_index(bytes_for(need));
}

void rewrite(base::Range range, absl::FunctionRef<Attributes(Attributes)> change) noexcept {
  if (!region_map.prepare(base::Pool::one_update)) [[unlikely]] {
    count_anomaly(Anomaly::tracker_out_of_memory);
    return;
  }
  note_change(range);
  DeltaRun run;
  region_map.rewrite(range, [&](base::Range part, Attributes old) {
    const Attributes fresh = change(old);
    const auto size = static_cast<std::int64_t>(part.size());
    run.add(old, -size);
    run.add(fresh, size);
    if (old.guard() != GuardKind::none || fresh.guard() != GuardKind::none) [[unlikely]] {
      update_guard_index(part, old, fresh);
    }
    return fresh;
  });
  run.flush();
}

std::optional<Attributes> sole_attributes(base::Range range) noexcept {
  const auto entry = region_map.at(range.begin);
  if (entry.range.end < range.end || !region_map.prepare()) [[unlikely]]
    return std::nullopt;
  return entry.value;
}

void replace_sole_attributes(base::Range range, Attributes old, Attributes fresh) noexcept {
  note_change(range);
  region_map.assign_in_last_found(range, fresh);
  const auto size = static_cast<std::int64_t>(range.size());
  publish_at_once((fresh.counted() ? fresh : old).tag(),
                  figures_of(old, -size) + figures_of(fresh, size));
}

ReservationId new_reservation_id() noexcept {
  if (++last_reservation_id == 0) ++last_reservation_id;
  return ReservationId{last_reservation_id};
}

}  // namespace pageledger::nmt

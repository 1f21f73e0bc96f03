#include "nmt/heap/counting.h"

#include "nmt/heap/gauge.h"

namespace pageledger::nmt {
namespace {

struct CellsOfChange {
  Cell& from;
  Cell& to;  // the same cell as `from` if the tag stays
  Cell& total;
};

Refusal refusal_by(const Gauge& gauge, const Cell& own, Tag tag, std::int64_t bytes) noexcept {
  const std::int64_t own_credit = own.ceiling - own.bytes.get();
  return {.tag = tag,
          .total = &gauge == &total_gauge,
          .requested = static_cast<std::uint64_t>(bytes),
          .used = base::not_negative(static_cast<std::int64_t>(gauge.charged()) - own_credit),
          .limit = gauge.limit()};
}

std::optional<Refusal> change_cells(CellsOfChange cells, Holding before, Holding after,
                                    BlockKind kind) noexcept {
  Gauge& gauge = gauge_of(after.tag);
  const bool same_tag = before.tag == after.tag;
  const std::int64_t in_total = after.bytes - before.bytes;
  const std::int64_t of_tag = same_tag ? in_total : after.bytes;
  if (!gauge.cover(cells.to, of_tag)) return refusal_by(gauge, cells.to, after.tag, of_tag);
  if (!total_gauge.cover(cells.total, in_total)) {
    gauge.close(cells.to);
    return refusal_by(total_gauge, cells.total, after.tag, in_total);
  }
  if (!same_tag) gauge_of(before.tag).add(cells.from, -before.bytes);
  gauge.add(cells.to, of_tag);
  total_gauge.add(cells.total, in_total);
  cells.from.blocks_of(kind).add(-before.blocks);
  cells.to.blocks_of(kind).add(after.blocks);
  return std::nullopt;
}

PAGELEDGER_COLD std::optional<Refusal> change_passing_cells(Holding before, Holding after,
                                                            BlockKind kind) noexcept {
  Cell from;
  Cell to;
  Cell total;
  const std::optional<Refusal> refusal =
      change_cells({before.tag == after.tag ? to : from, to, total}, before, after, kind);
  gauge_of(before.tag).absorb(from);
  gauge_of(after.tag).absorb(to);
  total_gauge.absorb(total);
  return refusal;
}

}  // namespace

std::optional<Refusal> count_change(ThreadState* state, Holding before, Holding after,
                                    BlockKind kind) noexcept {
  Cell* from = state != nullptr ? state->cells.find_or_add(before.tag) : nullptr;
  Cell* to =
      from != nullptr && after.tag != before.tag ? state->cells.find_or_add(after.tag) : from;
  if (to == nullptr) return change_passing_cells(before, after, kind);
  return change_cells({*from, *to, state->cells.total()}, before, after, kind);
}

}  // namespace pageledger::nmt

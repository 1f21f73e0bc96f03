#include "nmt/limits.h"

#include "nmt/heap/gauge.h"
#include "nmt/heap/thread_state.h"
#include "nmt/startup.h"

namespace pageledger::nmt {
namespace {

std::int64_t signed_bytes(std::uint64_t bytes) noexcept { return static_cast<std::int64_t>(bytes); }

// What the thread's own heap calls hold in advance must not stand in the way of an exact fit.
void close_own_cell(Gauge& gauge, Tag tag) noexcept {
  ThreadState* state = existing_state();
  if (state == nullptr) return;
  Cell* cell = &gauge == &total_gauge ? &state->cells.total() : state->cells.find(tag);
  if (cell != nullptr) gauge.close(*cell);
}

Refusal refusal_of(const Gauge& gauge, Tag tag, std::uint64_t bytes) noexcept {
  return {.tag = tag,
          .total = &gauge == &total_gauge,
          .requested = bytes,
          .used = gauge.charged(),
          .limit = gauge.limit()};
}

std::optional<Refusal> charge_gauge(Gauge& gauge, Tag tag, std::uint64_t bytes) noexcept {
  if (bytes == 0 || gauge.charge(signed_bytes(bytes))) return std::nullopt;
  close_own_cell(gauge, tag);
  if (gauge.charge(signed_bytes(bytes))) return std::nullopt;
  return refusal_of(gauge, tag, bytes);
}

// Past a limit, threads must give up what they hold in advance of it.
void force_charge_gauge(Gauge& gauge, std::uint64_t bytes) noexcept {
  if (gauge.force_charge(signed_bytes(bytes))) announce_settings();
}

void set_gauge_limit(Gauge& gauge, std::uint64_t bytes, OnLimit action) noexcept {
  ensure_started();
  gauge.set_limit(bytes, action);
  announce_settings();
}

}  // namespace

void set_limit(Tag tag, std::uint64_t bytes, OnLimit action) noexcept {
  set_gauge_limit(gauge_of(tag), bytes, action);
}

void set_total_limit(std::uint64_t bytes, OnLimit action) noexcept {
  set_gauge_limit(total_gauge, bytes, action);
}

std::uint64_t limit(Tag tag) noexcept {
  ensure_started();
  return gauge_of(tag).limit();
}

std::uint64_t total_limit() noexcept {
  ensure_started();
  return total_gauge.limit();
}

std::optional<Refusal> charge_committed(Tag tag, std::uint64_t bytes) noexcept {
  if (auto refusal = charge_gauge(gauge_of(tag), tag, bytes)) return refusal;
  auto refusal = charge_gauge(total_gauge, tag, bytes);
  if (refusal) gauge_of(tag).uncharge(signed_bytes(bytes));
  return refusal;
}

void force_charge_committed(Tag tag, std::uint64_t bytes) noexcept {
  force_charge_gauge(gauge_of(tag), bytes);
  force_charge_gauge(total_gauge, bytes);
}

void uncharge_committed(Tag tag, std::uint64_t bytes) noexcept {
  gauge_of(tag).uncharge(signed_bytes(bytes));
  total_gauge.uncharge(signed_bytes(bytes));
}

std::optional<Refusal> would_refuse(Tag tag, std::uint64_t bytes) noexcept {
  for (Gauge* gauge : {&gauge_of(tag), &total_gauge}) {
    const auto fits = [&] { return gauge->charged() + bytes <= gauge->limit(); };
    if (fits()) continue;
    close_own_cell(*gauge, tag);
    if (!fits()) return refusal_of(*gauge, tag, bytes);
  }
  return std::nullopt;
}

std::optional<Refusal> move_committed(Tag from, Tag to, std::uint64_t bytes) noexcept {
  if (from == to) return std::nullopt;
  auto refusal = charge_gauge(gauge_of(to), to, bytes);
  if (!refusal) gauge_of(from).uncharge(signed_bytes(bytes));
  return refusal;
}

}  // namespace pageledger::nmt

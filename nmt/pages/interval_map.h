// A value for every address, stored as the places where it changes.
#pragma once

#include <absl/container/btree_set.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <type_traits>

#include "base/pool.h"
#include "base/range.h"

namespace pageledger::nmt {

// Addresses start out with the default Value, and equal neighbours are always one interval. An
// empty map holds no memory. Its owner's lock guards it.
template <class Value>
class IntervalMap {
 public:
  struct Entry {
    base::Range range;
    Value value;
  };

  explicit IntervalMap(base::Pool& pool) noexcept
      : boundaries_(Before{}, base::PoolAllocator<Boundary>(pool)) {}

  std::size_t size() const noexcept { return boundaries_.size(); }

  // The interval that holds an address. It writes nothing, so readers may share the map.
  Entry find(std::uintptr_t address) const noexcept {
    return entry_before(boundaries_.upper_bound(address));
  }

  // The same, but with no search near the last lookup or update.
  Entry at(std::uintptr_t address) noexcept {
    cursor_ = first_after(address);
    const Entry entry = entry_before(cursor_);
    near_cursor_ = entry.range;
    return entry;
  }

  // Gives each interval's part of `range` the value `change(part, old)`, in one search and one
  // pass. The pool must have been prepared.
  //
  // The boundaries from range.begin to range.end are read in order and their slots are written
  // over with the new ones, which number at most two more. So only the difference is inserted or
  // erased, and moving a boundary, the common case, does not touch the tree's shape.
  template <class Change>
  void rewrite(base::Range range, Change change) noexcept {
    if (range.empty()) return;
    Iterator unread = first_after(range.begin);
    Output output{.slot = unread};
    Value old = output.last = value_before(unread);
    if (unread != boundaries_.begin() && std::prev(unread)->start == range.begin) {
      output.last = value_before(--output.slot);
    }
    for (std::uintptr_t from = range.begin; from != range.end;) {
      const bool reaches_boundary = unread != boundaries_.end() && unread->start <= range.end;
      const std::uintptr_t to = reaches_boundary ? unread->start : range.end;
      output.add(from, change(base::Range{from, to}, old));
      if (reaches_boundary) old = (unread++)->value;
      output.fill_slots(unread);
      from = to;
    }
    output.add(range.end, old);
    output.fill_slots(unread);

    while (output.count != 0) {
      output.slot = unread = boundaries_.insert(unread, output.waiting[--output.count]);
    }
    cursor_ = erase(output.slot, unread);
    near_cursor_ = range;
  }

  void assign(base::Range range, Value value) noexcept {
    rewrite(range, [&](base::Range /*part*/, Value /*old*/) { return value; });
  }

  // The same for a range inside the interval that `at` has just returned. Where it is all of that
  // interval and joins no neighbour, as when a reservation comes or goes, one store does it.
  void assign_in_last_found(base::Range range, Value value) noexcept {
    if (range == near_cursor_ && cursor_ != boundaries_.end() && cursor_ != boundaries_.begin()) {
      const Iterator own = std::prev(cursor_);
      if (!(cursor_->value == value) && !(value_before(own) == value)) {
        own->value = value;
        return;
      }
    }
    assign(range, value);
  }

  void clear() noexcept {
    boundaries_.clear();
    near_cursor_ = {};
  }

  // Every interval that has another value than the default one, in order.
  template <class Visit>
  void for_each(Visit visit) const noexcept {
    Boundary previous;
    for (const Boundary& boundary : boundaries_) {
      if (!(previous.value == Value{}))
        visit(Entry{{previous.start, boundary.start}, previous.value});
      previous = boundary;
    }
  }

 private:
  // Mutable so that `rewrite` can reuse it; the order holds again before the tree compares any.
  struct Boundary {
    mutable std::uintptr_t start = 0;
    mutable Value value{};
  };
  struct Before {
    using is_transparent = void;
    using absl_btree_prefer_linear_node_search = std::true_type;
    static std::uintptr_t key(const Boundary& boundary) noexcept { return boundary.start; }
    static std::uintptr_t key(std::uintptr_t address) noexcept { return address; }
    bool operator()(const auto& left, const auto& right) const noexcept {
      return key(left) < key(right);
    }
  };
  using Tree = absl::btree_set<Boundary, Before, base::PoolAllocator<Boundary>>;
  using Iterator = typename Tree::const_iterator;

  // New boundaries on their way into the slots of those that have been read.
  struct Output {
    void add(std::uintptr_t start, Value value) noexcept {
      if (value == last) return;
      last = value;
      waiting[count++] = {start, value};
    }
    void fill_slots(Iterator unread) noexcept {
      for (; count != 0 && slot != unread; --count, ++slot) {
        slot->start = waiting[0].start;
        slot->value = waiting[0].value;
        waiting[0] = waiting[1];
      }
    }

    Iterator slot;
    Value last{};
    std::array<Boundary, 2> waiting{};
    std::size_t count = 0;
  };

  Iterator erase(Iterator from, Iterator to) noexcept {
    if (from == to) return to;
    return std::next(from) == to ? boundaries_.erase(from) : boundaries_.erase(from, to);
  }

  Value value_before(Iterator next) const noexcept {
    return next == boundaries_.begin() ? Value{} : std::prev(next)->value;
  }

  Entry entry_before(Iterator next) const noexcept {
    const std::uintptr_t end = next == boundaries_.end() ? base::all_addresses.end : next->start;
    if (next == boundaries_.begin()) return {{0, end}, Value{}};
    --next;
    return {{next->start, end}, next->value};
  }

  // A page call looks at its range and then updates it, and the next call is often close by.
  Iterator first_after(std::uintptr_t address) const noexcept {
    if (address + 1 >= near_cursor_.begin && address <= near_cursor_.end && !near_cursor_.empty()) {
      constexpr int most_steps = 5;
      Iterator next = cursor_;
      for (int step = 0; step < most_steps; ++step) {
        if (next != boundaries_.end() && next->start <= address) {
          ++next;
        } else if (next != boundaries_.begin() && std::prev(next)->start > address) {
          --next;
        } else {
          return next;
        }
      }
    }
    return boundaries_.upper_bound(address);
  }

  Tree boundaries_;
  Iterator cursor_;
  base::Range near_cursor_;  // empty while the cursor is not valid
};

// With a pool to itself, so that nothing else can use up what has been prepared for it.
template <class Value>
class PooledIntervalMap : private base::Pool, public IntervalMap<Value> {
 public:
  PooledIntervalMap() noexcept : IntervalMap<Value>(static_cast<base::Pool&>(*this)) {}
  using base::Pool::prepare;
};

}  // namespace pageledger::nmt

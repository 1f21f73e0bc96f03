// A node of BoundaryTree, and the ways in which entries move in and between nodes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "base/compiler.h"

namespace pageledger::nmt::tree {

inline constexpr std::size_t capacity = 32;
inline constexpr std::uintptr_t unused_key = UINTPTR_MAX;

template <class Item>
struct Node;
struct NodeHead;
using Branch = Node<NodeHead*>;

// A branch's key for a child is always that child's first key.
struct NodeHead {
  constexpr NodeHead() noexcept { keys.fill(unused_key); }

  // How many keys are at most `key`. It has no branch to mispredict, and its first loads fetch the
  // keys' cache lines side by side.
  std::size_t rank(std::uintptr_t key) const noexcept {
    static_assert(capacity == 32);
    const auto reached = [&](std::size_t index) -> std::size_t { return keys[index] <= key; };
    std::size_t below = 8 * (reached(7) + reached(15) + reached(23));
    below += 2 * (reached(below + 1) + reached(below + 3) + reached(below + 5));
    return std::min(count, below + reached(below) + reached(below + 1));
  }

  std::size_t index_in_parent() const noexcept;
  void tell_parents_of_first_key() const noexcept;

  std::array<std::uintptr_t, capacity> keys{};
  std::size_t count = 0;
  Branch* parent = nullptr;
};

// `previous` and `next` link all nodes of one level, whoever their parents are.
template <class Item>
struct alignas(64) Node : NodeHead {
  static_assert(std::is_trivially_copyable_v<Item>);

  void set(std::size_t index, std::uintptr_t key, Item item) noexcept {
    keys[index] = key;
    items[index] = item;
    if constexpr (std::is_same_v<Item, NodeHead*>) item->parent = this;
  }

  // So that they arrive with the keys, and not after the search.
  PAGELEDGER_ALWAYS_INLINE void prefetch_items() const noexcept {
    for (std::size_t i = 0; i < capacity; i += 64 / sizeof(Item)) PAGELEDGER_PREFETCH(&items[i]);
    PAGELEDGER_PREFETCH(&items.back());
  }

  // Leaves `gap` slots to be set, from `index`.
  void open(std::size_t index, std::size_t gap) noexcept {
    std::copy_backward(keys.data() + index, keys.data() + count, keys.data() + count + gap);
    std::copy_backward(items.data() + index, items.data() + count, items.data() + count + gap);
    count += gap;
  }

  void close(std::size_t index, std::size_t gap) noexcept {
    std::copy(keys.data() + index + gap, keys.data() + count, keys.data() + index);
    std::copy(items.data() + index + gap, items.data() + count, items.data() + index);
    count -= gap;
    std::fill_n(keys.data() + count, gap, unused_key);
  }

  // Moves entries from or to the next node, until this one has `wanted`.
  void share_with_next(std::size_t wanted) noexcept {
    if (wanted > count) {
      next->move_to(*this, 0, count, wanted - count);
    } else {
      move_to(*next, wanted, 0, count - wanted);
    }
    if (next->count != 0) next->tell_parents_of_first_key();
  }

  Node* previous = nullptr;
  Node* next = nullptr;
  std::array<Item, capacity> items{};

 private:
  void move_to(Node& other, std::size_t from, std::size_t to, std::size_t moved) noexcept {
    other.open(to, moved);
    for (std::size_t i = 0; i < moved; ++i) other.set(to + i, keys[from + i], items[from + i]);
    close(from, moved);
  }
};

inline std::size_t NodeHead::index_in_parent() const noexcept {
  std::size_t index = 0;
  while (parent->items[index] != this) ++index;
  return index;
}

inline void NodeHead::tell_parents_of_first_key() const noexcept {
  for (const NodeHead* node = this; node->parent != nullptr; node = node->parent) {
    const std::size_t index = node->index_in_parent();
    node->parent->keys[index] = keys[0];
    if (index != 0) break;
  }
}

}  // namespace pageledger::nmt::tree

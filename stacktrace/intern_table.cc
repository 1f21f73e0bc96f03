#include "stacktrace/intern_table.h"

#include <memory>
#include <new>

#include "base/lock.h"
#include "base/pool.h"

namespace pageledger::stacktrace {

InternTable::Words InternTable::words_of(std::uint32_t id) const noexcept {
  return id == 0 || id > size() ? Words{} : entry_of(id)->words();
}

void InternTable::Index::insert(const Entry& entry) noexcept {
  std::size_t at = entry.hash;
  while (slots()[at & mask].load(std::memory_order_relaxed) != nullptr) ++at;
  slots()[at & mask].store(&entry, std::memory_order_release);
}

std::uint32_t InternTable::add(Words words, std::uint32_t hash) noexcept {
  // A full table stays full, so its callers need not queue for the lock.
  const std::uint32_t id = size() == capacity_ ? find(words, hash) : add_locked(words, hash);
  if (id == 0) refusals_.fetch_add(1, std::memory_order_relaxed);
  return id;
}

std::uint32_t InternTable::add_locked(Words words, std::uint32_t hash) noexcept {
  const base::Hold hold(base::LockId::depot);
  if (const std::uint32_t known = find(words, hash); known != 0) return known;
  const std::uint32_t id = size() + 1;
  if (id > capacity_ || !make_room_for(id)) return 0;
  void* block = allocate(sizeof(Entry) + words.size_bytes());
  if (block == nullptr) return 0;

  constexpr std::uint32_t max_length = UINT32_MAX >> id_bits;
  base::debug_check(words.size() <= max_length, "a run of words is too long to intern");
  auto* entry =
      new (block) Entry{hash, id & max_id, static_cast<std::uint32_t>(words.size()) & max_length};
  std::uninitialized_copy(words.begin(), words.end(), reinterpret_cast<std::uint64_t*>(entry + 1));
  entry_of(id) = entry;
  size_.store(id, std::memory_order_release);
  index_.load(std::memory_order_relaxed)->insert(*entry);
  return id;
}

bool InternTable::make_room_for(std::uint32_t id) noexcept {
  const Entry**& page = pages_[id / ids_per_page];
  if (page == nullptr) page = static_cast<const Entry**>(allocate(ids_per_page * sizeof(void*)));
  if (page == nullptr) return false;

  const Index* old = index_.load(std::memory_order_relaxed);
  if (old != nullptr && id <= (old->mask + 1) / 2) return true;
  // A reader may still be in the old index, so it stays. Growing fourfold keeps all the old ones
  // together under a third of the newest.
  constexpr std::size_t first_slots = 512;
  const std::size_t slots = old == nullptr ? first_slots : (old->mask + 1) * 4;
  void* block = allocate(sizeof(Index) + slots * sizeof(Slot));
  if (block == nullptr) return false;
  auto* index = new (block) Index{slots - 1};
  std::uninitialized_value_construct_n(index->slots(), slots);
  for (std::uint32_t earlier = 1; earlier < id; ++earlier) index->insert(*entry_of(earlier));
  index_.store(index, std::memory_order_release);
  return true;
}

void* InternTable::allocate(std::size_t size) noexcept {
  void* block = base::own_allocate(size);
  if (block != nullptr) bytes_.fetch_add(size, std::memory_order_relaxed);
  return block;
}

}  // namespace pageledger::stacktrace

// Random heap calls, beside a plain account of what they should come to.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "tests/os/heap/fixture.h"
#include "tests/os/heap/sites.h"
#include "tests/support/random.h"

namespace pageledger::test {

class Model {
 public:
  struct Options {
    // One thread makes all the calls, so every peak and every refusal can be foretold.
    bool alone = true;
    // Otherwise the level and the sampling interval keep changing.
    bool always_detail = false;
  };

  explicit Model(Options options);
  ~Model();

  // One random call, on blocks and arenas that any thread may have made. Threads may step at once.
  void step(Random& random);
  // Compares every figure with the account. No step may be under way.
  void check() const;

  std::uint64_t refusals() const { return refusals_; }

 private:
  static constexpr std::size_t tag_count = 4;
  static constexpr Place place_count = 16;

  struct Account {
    void add(std::size_t size);
    void remove(std::size_t size);

    std::uint64_t bytes = 0;
    std::uint64_t blocks = 0;
    std::uint64_t peak_bytes = 0;
    std::uint64_t allocated_bytes = 0;
  };
  struct TagAccount : Account {
    nmt::Tag tag;
    std::uint64_t limit = nmt::no_limit;
    std::uint64_t arena_bytes = 0;
    std::uint64_t peak_arena_bytes = 0;
    std::array<Account, place_count + 1> sites{};
  };
  struct Slot {
    std::mutex mutex;
    Block block;
    std::size_t owner = 0;  // an index into `tags_`
    Place place = 0;
  };
  struct ArenaSlot {
    std::mutex mutex;
    std::unique_ptr<os::Arena> arena;
    std::vector<std::pair<os::Arena::Mark, std::size_t>> marks;  // each with its chunk_bytes
  };

  void allocate(Slot& slot, Random& random);
  void resize(Slot& slot, Random& random);
  void use_arena(std::size_t owner, Random& random);
  void change_settings(Random& random);
  void judge(bool succeeded, std::size_t owner, std::size_t growth);
  void enter(const Slot& slot);
  void strike(const Slot& slot, std::size_t size);

  Options options_;
  std::array<Slot, 400> slots_;
  std::array<ArenaSlot, tag_count> arenas_;
  std::mutex accounts_mutex_;  // never held across a heap call
  std::array<TagAccount, tag_count> tags_;
  std::atomic<std::uint64_t> refusals_ = 0;
};

}  // namespace pageledger::test

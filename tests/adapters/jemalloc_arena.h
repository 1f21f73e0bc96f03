// A jemalloc arena on the adapter.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <string>

#include "pageledger/adapters/jemalloc.h"

namespace pageledger::test {

class JemallocArena {
 public:
  JemallocArena(nmt::Tag tag, adapters::JemallocHooks::Unused unused) : hooks_(tag, unused) {
    extent_hooks_t* table = hooks_.get();
    std::size_t size = sizeof index_;
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the value that is passed is the pointer.
    EXPECT_EQ(mallctl("arenas.create", &index_, &size, &table, sizeof table), 0);
  }
  ~JemallocArena() { command("destroy"); }

  int flags() const { return static_cast<int>(MALLOCX_ARENA(index_)) | MALLOCX_TCACHE_NONE; }

  void command(const char* name) const {
    EXPECT_EQ(mallctl(path("arena.", name).c_str(), nullptr, nullptr, nullptr, 0), 0) << name;
  }

  // How long freed pages wait before each of the two purges; -1 is for ever.
  void set_decay(ssize_t dirty_milliseconds, ssize_t muzzy_milliseconds) const {
    set("muzzy_decay_ms", muzzy_milliseconds);
    set("dirty_decay_ms", dirty_milliseconds);
  }

  std::size_t statistic(const char* name) const {
    std::uint64_t epoch = 1;
    EXPECT_EQ(mallctl("epoch", nullptr, nullptr, &epoch, sizeof epoch), 0);
    std::size_t value = 0;
    std::size_t size = sizeof value;
    EXPECT_EQ(mallctl(path("stats.arenas.", name).c_str(), &value, &size, nullptr, 0), 0) << name;
    return value;
  }

 private:
  std::string path(const char* start, const char* name) const {
    return start + std::to_string(index_) + "." + name;
  }

  void set(const char* name, ssize_t value) const {
    EXPECT_EQ(mallctl(path("arena.", name).c_str(), nullptr, nullptr, &value, sizeof value), 0);
  }

  adapters::JemallocHooks hooks_;
  unsigned index_ = 0;
};

}  // namespace pageledger::test

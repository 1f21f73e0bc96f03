#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "pageledger/nmt/level.h"
#include "tests/adapters/jemalloc_arena.h"
#include "tests/support/results.h"
#include "tests/support/sizes.h"

// jemalloc holds more locks across a fork than TSan's deadlock detector has room for.
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_options() {
  return "detect_deadlocks=0";
}

namespace pageledger::test {
namespace {

// The lines that docs/porting.md asks for.
void start_before_jemalloc() { nmt::level(); }
[[gnu::section(".preinit_array"), gnu::used]] void (*const start_early)() = start_before_jemalloc;

TEST(JemallocTest, ForkGoesThroughWhileAHookIsUnderWay) {
  const JemallocArena arena(fresh_tag(), adapters::JemallocHooks::Unused::release);
  arena.set_decay(0, 0);
  const auto allocate = [&] { dallocx(mallocx(64 * mib, arena.flags()), arena.flags()); };
  std::atomic<bool> done = false;
  std::thread busy([&] {
    while (!done) allocate();
  });
  alarm(60);  // the fault to be caught is a deadlock
  for (int round = 0; round < 100; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      allocate();
      _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  alarm(0);
  done = true;
  busy.join();
}

}  // namespace
}  // namespace pageledger::test

#include "tests/os/inspect/posix/host_malloc.h"

#include "tests/os/inspect/support.h"

#if !PAGELEDGER_ASAN && !PAGELEDGER_TSAN
extern "C" void* __libc_malloc(std::size_t size);
extern "C" __attribute__((visibility("default"))) void* malloc(std::size_t size) noexcept {
  if (pageledger::test::on_host_malloc != nullptr) pageledger::test::on_host_malloc();
  return __libc_malloc(size);
}
#endif

namespace pageledger::test {
namespace {

std::atomic<int> cycles_asked_for = 0;
std::atomic<int> cycles_made = 0;

// Both allocate while they probe. Each time, another thread must get a whole page cycle done.
TEST(Probing, LetsOtherThreadsMakePageCalls) {
  if (sanitized) GTEST_SKIP() << "the sanitizer has a malloc of its own";
  const os::Reservation pages = committed(unit, "Probed");
  std::atomic<bool> stop = false;
  std::thread other([&] {
    while (!stop) {
      cycles_asked_for.wait(cycles_made);
      committed(unit, "Meanwhile");
      ++cycles_made;
      cycles_made.notify_one();
    }
  });
  on_host_malloc = [] {
    const int before = cycles_asked_for++;
    cycles_asked_for.notify_one();
    cycles_made.wait(before);
  };
  const nmt::Snapshot snapshot = os::inspect();
  const int during_inspect = cycles_made;
  const Verdict clean = audit_is_clean();
  on_host_malloc = nullptr;
  EXPECT_GT(cycles_made, during_inspect);
  stop = true;
  ++cycles_asked_for;
  cycles_asked_for.notify_one();
  other.join();

  EXPECT_GT(during_inspect, 0);
  EXPECT_EQ(snapshot.resident(nmt::tag("Probed")), 0U);
  EXPECT_TRUE(clean);
}

}  // namespace
}  // namespace pageledger::test

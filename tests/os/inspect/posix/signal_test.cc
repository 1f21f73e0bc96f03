// The calls for crash handlers, from a real signal handler.
#include <pthread.h>
#include <unistd.h>

#include <csignal>

#include "base/lock.h"
#include "tests/os/inspect/posix/host_malloc.h"
#include "tests/os/inspect/support.h"

namespace pageledger::test {
namespace {

std::atomic<int> handler_allocations = 0;
std::atomic<int> handler_failures = 0;
std::atomic<int> handled = 0;
std::atomic<int> handled_inside_page_calls = 0;
std::atomic<int> handler_output = -1;
std::atomic<void*> handler_block = nullptr;

void write_last_words(int /*signal*/) {
  on_host_malloc = [] { ++handler_allocations; };
  base::Lock& pages = base::lock_of(base::LockId::pages);
  if (pages.try_lock()) {
    pages.unlock();
  } else {
    ++handled_inside_page_calls;
  }
  if (!os::write_summary(handler_output)) ++handler_failures;
  if (!os::write_description(handler_output, handler_block)) ++handler_failures;
  on_host_malloc = nullptr;
  ++handled;
}

TEST(SignalHandler, WritesWithoutAllocatingInsideAPageCall) {
  const nmt::Tag tag = nmt::tag("Interrupted");
  const os::Reservation pages = reserved(unit, "Interrupted");
  handler_block = os::malloc(10, tag);
  const auto old_handler = std::signal(SIGUSR1, write_last_words);
  const std::string text = written_by([&](int file) {
    handler_output = file;
    std::atomic<bool> stop = false;
    std::thread worker([&] {
      while (!stop) {
        must(os::commit(pages.data(), unit));
        os::free(os::malloc(100, tag));
        must(os::uncommit(pages.data(), unit));
      }
    });
    for (int sent = 0; sent < 2000 && handled_inside_page_calls < 5; ++sent) {
      const int before = handled;
      pthread_kill(worker.native_handle(), SIGUSR1);
      do {
        usleep(100);
      } while (handled == before);
    }
    stop = true;
    worker.join();
  });
  std::signal(SIGUSR1, old_handler);
  os::free(handler_block);

  EXPECT_GE(handled_inside_page_calls, 5);
  EXPECT_EQ(handler_failures, 0);
  EXPECT_EQ(handler_allocations, 0);
  EXPECT_TRUE(has(text, "Interrupted (reserved=64KB"));
  EXPECT_TRUE(has(text, "of 10 bytes for Interrupted"));
}

}  // namespace

}  // namespace pageledger::test

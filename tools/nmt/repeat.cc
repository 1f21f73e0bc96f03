#include "tools/nmt/repeat.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <thread>

#include "tools/nmt/failure.h"
#include "tools/nmt/output.h"

namespace pageledger::tool {
namespace {

constinit std::atomic<bool> interrupted = false;

// The step under way is finished, so that no temporary file is left. A second Ctrl-C does not wait.
extern "C" void note_interrupt(int signal) {
  interrupted = true;
  std::signal(signal, SIG_DFL);
}

}  // namespace

void repeat(std::chrono::milliseconds interval, std::optional<std::size_t> count,
            const std::function<void()>& step) {
  using Clock = std::chrono::steady_clock;
  std::signal(SIGINT, note_interrupt);
  std::signal(SIGTERM, note_interrupt);
  for (std::size_t done = 0; !interrupted;) {
    const Clock::time_point began = Clock::now();
    try {
      step();
    } catch (const ProcessGone&) {
      if (done == 0 || count) throw;
      return tell("the process has ended, or has stopped listening");
    }
    if (++done == count) return;
    // However short the interval, the process spends at most half its listener's time on this.
    const Clock::time_point next =
        began + std::max<Clock::duration>(interval, 2 * (Clock::now() - began));
    while (!interrupted && Clock::now() < next) {
      std::this_thread::sleep_for(
          std::min<Clock::duration>(next - Clock::now(), std::chrono::milliseconds(100)));
    }
  }
}

}  // namespace pageledger::tool

#include <cerrno>
#include <thread>

#include "pageledger/os/caller_pc.h"
#include "tests/stacktrace/support.h"

namespace pageledger::stacktrace {
namespace {

using Capture = StackTest;

PAGELEDGER_NOINLINE void descend(int levels, void (*at_bottom)(void*), void* context) {
  volatile int keeps_frame = levels;
  if (levels == 0) {
    at_bottom(context);
  } else {
    descend(levels - 1, at_bottom, context);
  }
  keeps_frame = keeps_frame + 1;
}

TEST_F(Capture, GivesTheTrueStackOfCodeWithoutFramePointers) {
  const Specimen specimen("plain");
  for (const char* round : {"first", "known"}) {
    const CapturedChain chain(specimen);
    EXPECT_EQ(chain.captured(), chain.truth()) << round;
  }
}

TEST_F(Capture, StopsAtTheDepth) {
  for (const std::size_t depth : {std::size_t{1}, std::size_t{4}, default_depth, max_depth}) {
    set_depth(depth);
    Stack stack;
    descend(
        200, [](void* result) { *static_cast<Stack*>(result) = stack_of_caller(); }, &stack);
    EXPECT_EQ(stack.size(), depth);
  }
}

TEST_F(Capture, EndsWithTheStackOnANewThread) {
  set_depth(max_depth);
  Stack stack;
  std::thread([&] { stack = stack_of_caller(); }).join();
  EXPECT_GE(stack.size(), 2U);
  EXPECT_LT(stack.size(), 16U);
}

TEST_F(Capture, LeavesOutTheLibrarysFramesHoweverMany) {
  struct DeepChain : Chain {
    Caller caller;
    StackId id = StackId::none;

    static void take_from_far_below(Chain& self) {
      static_cast<DeepChain&>(self).caller = PAGELEDGER_CALLER();
      const auto take = [](void* context) {
        auto& deep = *static_cast<DeepChain*>(context);
        deep.id = capture(deep.caller);
      };
      descend(30, take, &self);
    }
  } chain;
  chain.callback = DeepChain::take_from_far_below;
  set_depth(2);
  Specimen("plain").run(chain);
  const std::span<const Frame> frames = frames_of(chain.id);
  EXPECT_EQ(
      Stack(frames.begin(), frames.end()),
      (Stack{base::address_of(chain.caller.pc), base::address_of(chain.return_addresses[0])}));
}

TEST_F(Capture, LeavesErrnoAlone) {
  errno = EINTR;
  const StackId id = capture(PAGELEDGER_CALLER());
  EXPECT_EQ(errno, EINTR);
  EXPECT_NE(id, StackId::none);
}

TEST_F(Capture, ThreadsLearnTheSameCodeAtOnce) {
  const Specimen specimen("plain");
  std::array<std::thread, 4> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 100; ++i) {
        const CapturedChain chain(specimen);
        ASSERT_EQ(chain.captured(), chain.truth());
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

using CallerPc = StackTest;

void expect_callers(Chain& chain) {
  EXPECT_EQ(os::caller_pc(), PAGELEDGER_RETURN_ADDRESS());
  int skip = 1;  // 1 is the return address of `with_inlined`
  for (const void* address : chain.return_addresses) EXPECT_EQ(os::caller_pc(skip++), address);
}

TEST_F(CallerPc, CountsFromTheFunctionThatAsks) {
  set_depth(1);
  set_unwinder(Unwinder::frame_pointer);
  Chain chain;
  chain.callback = expect_callers;
  Specimen("plain").run(chain);
  EXPECT_NE(chain.returns, 0);
}

PAGELEDGER_NOINLINE const void* ask_last(const void*& truth) {
  truth = PAGELEDGER_RETURN_ADDRESS();
  return os::caller_pc();
}

TEST_F(CallerPc, IsRightAsAFunctionsLastAct) {
  const void* truth = nullptr;
  const void* answer = ask_last(truth);
  EXPECT_EQ(answer, truth);
}

TEST_F(CallerPc, IsNullPastTheStackAndOutOfRange) {
  for (const int skip : {200, -1, INT32_MIN, INT32_MAX}) EXPECT_EQ(os::caller_pc(skip), nullptr);
  const auto ask = [](void* /*context*/) {
    EXPECT_NE(os::caller_pc(254), nullptr);
    EXPECT_EQ(os::caller_pc(255), nullptr);
  };
  descend(300, ask, nullptr);
}

}  // namespace
}  // namespace pageledger::stacktrace

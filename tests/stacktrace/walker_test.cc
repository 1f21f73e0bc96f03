#include <atomic>
#include <cerrno>
#include <thread>

#include "stacktrace/symbols.h"
#include "tests/stacktrace/support.h"

namespace pageledger::stacktrace {
namespace {

using Walker = StackTest;

template <class Walk>
nmt::StackWalker walker_from(Walk& walk) {
  return {[](void* context, nmt::StackBuilder& stack) { (*static_cast<Walk*>(context))(stack); },
          &walk};
}

nmt::StackWalker walker_named(std::string& name) {
  return {[](void* context, nmt::StackBuilder& stack) {
            stack.add_frame(*static_cast<std::string*>(context));
          },
          &name};
}

std::string text_of(const Stack& stack) {
  std::string text;
  for (const Symbol& symbol : symbolize(stack, {})) {
    if (!symbol.from_runtime) return text + "native";
    const SourceLine& line = symbol.lines.at(0);
    text += std::string(line.function.view()) + '@' + std::string(line.file.view()) + ':' +
            std::to_string(line.line) + ' ';
  }
  return text;
}

TEST_F(Walker, NamesAreCopiedAndStayText) {
  auto walk = [](nmt::StackBuilder& stack) {
    std::string function = "_Z1fv";
    stack.add_frame(function, "game.lua", 12);
    function.assign("a\0\xff\n", 4);
    stack.add_frame(function, "game.lua", UINT32_MAX);
    stack.add_frame("ab", "c");
    stack.add_frame("a", "bc");
    stack.add_frame({});
  };
  nmt::set_thread_stack_walker(walker_from(walk));
  const Stack stack = stack_of_caller();
  EXPECT_EQ(text_of(stack), "_Z1fv@game.lua:12 " + std::string("a\0\xff\n", 4) +
                                "@game.lua:4294967295 ab@c:0 a@bc:0 @:0 ");
  EXPECT_EQ(stack_of_caller(), stack);
}

TEST_F(Walker, LongNamesAreCutBetweenCharacters) {
  const std::string kept(nmt::StackBuilder::max_name_size - 1, 'x');
  auto walk = [&](nmt::StackBuilder& stack) { stack.add_frame(kept + "\xc3\xbc", kept + "yz", 1); };
  nmt::set_thread_stack_walker(walker_from(walk));
  EXPECT_EQ(text_of(stack_of_caller()), kept + '@' + kept + "y:1 ");
}

TEST_F(Walker, IsToldWhenTheStackIsFull) {
  set_depth(2);
  auto walk = [](nmt::StackBuilder& stack) {
    EXPECT_TRUE(stack.add_frame("a"));
    EXPECT_FALSE(stack.add_frame("b"));
    EXPECT_FALSE(stack.add_frame("c"));
    EXPECT_FALSE(stack.add_return_address(1));
  };
  nmt::set_thread_stack_walker(walker_from(walk));
  EXPECT_EQ(text_of(stack_of_caller()), "a@:0 b@:0 ");
}

TEST_F(Walker, MixesItsFramesWithNativeOnes) {
  auto walk = [](nmt::StackBuilder& stack) {
    stack.add_return_address(stack.native_frames()[0]);
    stack.add_frame("script");
    for (const std::uintptr_t address : stack.native_frames().subspan(1)) {
      stack.add_return_address(address);
    }
  };
  nmt::set_thread_stack_walker(walker_from(walk));
  const CapturedChain chain{Specimen("plain")};
  Stack captured = chain.captured();
  EXPECT_EQ(text_of({captured.at(1)}), "script@:0 ");
  captured.erase(captured.begin() + 1);
  captured.push_back(chain.truth().back());
  EXPECT_EQ(captured, chain.truth());
}

TEST_F(Walker, OneThatAddsNothingGivesTheNativeStack) {
  int calls = 0;
  auto walk = [&](nmt::StackBuilder& /*stack*/) { ++calls; };
  nmt::set_stack_walker(walker_from(walk));
  const CapturedChain chain{Specimen("plain")};
  EXPECT_EQ(chain.captured(), chain.truth());
  EXPECT_EQ(calls, 1);
}

TEST_F(Walker, AThreadsOwnComesBeforeTheProcesss) {
  std::string process = "process";
  std::string thread = "thread";
  nmt::set_stack_walker(walker_named(process));
  EXPECT_EQ(nmt::set_thread_stack_walker(walker_named(thread)).walk, nullptr);
  EXPECT_EQ(text_of(stack_of_caller()), "thread@:0 ");
  std::thread([] { EXPECT_EQ(text_of(stack_of_caller()), "process@:0 "); }).join();
  EXPECT_EQ(nmt::set_thread_stack_walker({}).context, &thread);
  EXPECT_EQ(text_of(stack_of_caller()), "process@:0 ");
  EXPECT_EQ(nmt::set_stack_walker({}).context, &process);
  EXPECT_EQ(text_of(stack_of_caller()), "native");
}

TEST_F(Walker, CallsFromInsideItGetNativeStacks) {
  std::string later = "later";
  auto walk = [&](nmt::StackBuilder& stack) {
    nmt::set_thread_stack_walker(walker_named(later));
    stack.add_frame(text_of(stack_of_caller()));
  };
  nmt::set_thread_stack_walker(walker_from(walk));
  EXPECT_EQ(text_of(stack_of_caller()), "native@:0 ");
  EXPECT_EQ(text_of(stack_of_caller()), "later@:0 ");
}

TEST_F(Walker, ItsErrnoIsUndone) {
  auto walk = [](nmt::StackBuilder& /*stack*/) { errno = EIO; };
  nmt::set_thread_stack_walker(walker_from(walk));
  errno = EDOM;
  capture(PAGELEDGER_CALLER());
  EXPECT_EQ(errno, EDOM);
}

TEST_F(Walker, NeverMeetsAnothersContext) {
  static int first = 0;
  static int second = 0;
  const std::array<nmt::StackWalker, 2> walkers{{
      {[](void* context, nmt::StackBuilder& /*stack*/) { ASSERT_EQ(context, &first); }, &first},
      {[](void* context, nmt::StackBuilder& /*stack*/) { ASSERT_EQ(context, &second); }, &second},
  }};
  set_depth(1);
  std::atomic<bool> done = false;
  std::thread changer([&] {
    for (std::size_t i = 0; !done; ++i) nmt::set_stack_walker(walkers[i % 2]);
  });
  for (int i = 0; i < 20'000; ++i) capture(PAGELEDGER_CALLER());
  done = true;
  changer.join();
}

}  // namespace
}  // namespace pageledger::stacktrace

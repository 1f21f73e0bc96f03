// Damaged and misused blocks end the process, with a message that helps to find the cause.
#include <cstdlib>
#include <cstring>

#include "pageledger/nmt/unwind.h"
#include "pageledger/os/pages.h"
#include "tests/os/heap/fixture.h"

namespace pageledger::test {
namespace {

// As code would that was built without a sanitizer, so that it is the library that must notice.
PAGELEDGER_NO_SANITIZE void scribble(std::byte* at, std::size_t size = 1, int value = 'X') {
  volatile std::byte* bytes = at;
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>(value);
}

PAGELEDGER_NO_SANITIZE void invert(volatile std::byte* at) { *at = ~*at; }

nmt::Tag victim_tag() { return nmt::tag("Victim"); }

std::byte* victim(std::size_t size) {
  return static_cast<std::byte*>(os::malloc(size, victim_tag()));
}

std::string victim_of(std::size_t size) {
  return "tag \"Victim\", " + std::to_string(size) + " bytes";
}

constexpr std::array<std::size_t, 5> victim_sizes{0, 13, 4096, 100'000, 3 * mib};

TEST(MisuseDeathTest, AByteAfterTheBlock) {
  for (const std::size_t size : victim_sizes) {
    expect_end(
        [&] {
          std::byte* block = victim(size);
          scribble(block + size, 1, '\0');  // a string's terminator, most often
          os::free(block);
        },
        {"os::free", "past the end", victim_of(size)});
  }
}

TEST(MisuseDeathTest, AByteBeforeTheBlock) {
  for (const std::size_t size : victim_sizes) {
    expect_end(
        [&] {
          std::byte* block = victim(size);
          scribble(block - 1);
          os::free(block);
        },
        {"os::free", "before the start", victim_of(size)});
  }
}

TEST(MisuseDeathTest, AnyByteOfTheHeader) {
  for (std::size_t back = 2; back <= 16; ++back) {
    SCOPED_TRACE(back);
    expect_end(
        [&] {
          std::byte* block = victim(40);
          invert(block - back);
          os::free(block);
        },
        {"overwritten", victim_of(40)});
  }
}

TEST(MisuseDeathTest, AWordBeforeTheBlockOrTheWholeHeader) {
  const auto wipe = [](std::size_t size) {
    std::byte* block = victim(40);
    scribble(block - size, size, 0);
    os::free(block);
  };
  expect_end([&] { wipe(8); }, {"before the start", victim_of(40)});
  expect_end([&] { wipe(16); }, {"os::free", "overwritten"});
}

TEST(MisuseDeathTest, EitherEndOfAnAlignedBlock) {
  const auto damage = [](std::ptrdiff_t offset) {
    const Block block({"aligned", true, 256}, 40, victim_tag());
    scribble(block.data() + offset);
  };
  expect_end([&] { damage(-1); }, {"before the start", victim_of(40)});
  expect_end([&] { damage(40); }, {"past the end", victim_of(40)});
}

TEST(MisuseDeathTest, ReallocChecksBothEnds) {
  const auto damage = [](std::ptrdiff_t offset) {
    Block block(with_header, 40, victim_tag());
    scribble(block.data() + offset);
    block.resize(41);
  };
  expect_end([&] { damage(-1); }, {"os::realloc", "before the start", victim_of(40)});
  expect_end([&] { damage(40); }, {"os::realloc", "past the end", victim_of(40)});
}

TEST(MisuseDeathTest, TheEndMovesWhenABlockShrinks) {
  expect_end(
      [] {
        Block block(with_header, 40, victim_tag());
        block.resize(39);
        scribble(block.data() + 39);
      },
      {"past the end", victim_of(39)});
}

TEST(MisuseDeathTest, FreeingTwice) {
  const auto free_twice = [](std::size_t size) {
    std::byte* block = victim(size);
    os::free(block);
    os::free(block);
  };
  expect_end([&] { free_twice(0); }, {"os::free", "already freed", victim_of(0)});
  expect_end([&] { free_twice(100); }, {"os::free", "already freed", victim_of(100)});
  // The header of a large block may have gone back to the system with it.
  expect_end([&] { free_twice(100'000); }, {"os::free", "already freed"});
  expect_end([&] { free_twice(100 * mib); }, {"os::free", "already freed"});
}

TEST(MisuseDeathTest, FreeingWhatAnotherThreadHasFreed) {
  expect_end(
      [] {
        std::byte* block = victim(100);
        std::thread([&] { os::free(block); }).join();
        os::free(block);
      },
      {"already freed", victim_of(100)});
}

TEST(MisuseDeathTest, UsingAFreedBlockInOtherCalls) {
  const auto freed = [] { return Block(with_header, 100, victim_tag()).data(); };
  expect_end([&] { os::free(os::realloc(freed(), 101)); }, {"os::realloc", "already freed"});
  expect_end([&] { os::block_size(freed()); }, {"os::block_size", "already freed"});
}

TEST(MisuseDeathTest, FreeingWhatReallocHasMoved) {
  expect_end(
      [] {
        std::byte* block = victim(20);
        const Block moved(os::realloc(block, 2000), with_header, 2000, victim_tag());
        os::free(block);
      },
      {"already freed", victim_of(20)});
}

TEST(MisuseDeathTest, FreeingAnInnerPointer) {
  for (const std::size_t offset : {1U, 8U, 16U, 4096U, 9999U}) {
    expect_end([&] { os::free(victim(10'000) + offset); },
               {"inner pointer, " + std::to_string(offset) + " bytes", victim_of(10'000)});
  }
}

TEST(MisuseDeathTest, FreeingACopyOfABlock) {
  if (PAGELEDGER_ASAN) GTEST_SKIP() << "ASan forbids reading a header";
  expect_end(
      [] {
        alignas(16) std::array<std::byte, 16 + 8 + 4> copy{};
        std::memcpy(copy.data(), victim(8) - 16, copy.size());
        os::free(copy.data() + 16);
      },
      {"pageledger: os::free"});
}

TEST(MisuseDeathTest, FreeingAForeignPointer) {
  const std::vector<std::string> words = {"os::free", "foreign pointer"};
  expect_end([] { os::free(std::calloc(1, 100)); }, words);
  expect_end([] { os::free(os::allocate(100, victim_tag())); }, words);
  expect_end(
      [] {
        alignas(16) std::array<std::byte, 64> local{};
        os::free(&local[32]);
      },
      words);
  // There is nothing to read where its header would be.
  expect_end([] { os::free(must(os::reserve(granules(2), victim_tag())) + granules(1)); }, words);
}

TEST(MisuseDeathTest, TheMessageShowsTheBytesAroundTheDamage) {
  expect_end(
      [] {
        std::byte* block = victim(4);
        scribble(block, 4, 0x41);
        scribble(block + 4, 2, 0x5a);
        os::free(block);
      },
      {"41 41 41 41>5a 5a"});
}

TEST(MisuseDeathTest, TheMessageShowsWhereTheBlockWasAllocated) {
  const auto made_by_script = [](const char* options) {
    must(os::configure(options));
    const auto walk = [](void* /*context*/, nmt::StackBuilder& stack) {
      stack.add_frame("make_victim", "game.lua", 7);
    };
    nmt::set_thread_stack_walker({walk, nullptr});
    std::byte* block = victim(40);
    nmt::set_thread_stack_walker({});
    return block;
  };
  const std::vector<std::string> words = {victim_of(40), "make_victim", "game.lua:7"};
  for (const char* options : {"level=detail", "sample=1"}) {
    SCOPED_TRACE(options);
    for (const std::ptrdiff_t offset : {-1, 40}) {
      expect_end(
          [&] {
            std::byte* block = made_by_script(options);
            scribble(block + offset);
            os::free(block);
          },
          words);
    }
    expect_end([&] { os::free(made_by_script(options) + 16); }, words);
    expect_end(
        [&] {
          std::byte* block = made_by_script(options);
          os::free(block);
          os::free(block);
        },
        words);
  }
}

TEST(MisuseDeathTest, ADebugBuildCatchesAWrongSizeOrTag) {
  if (!base::debug_build) GTEST_SKIP() << "only a debug build checks";
  const auto block = [] { return os::allocate(40, victim_tag()); };
  const nmt::Tag tag = victim_tag();
  expect_end([&] { os::deallocate(block(), 41, tag); }, {"wrong size", "41 bytes", victim_of(40)});
  expect_end([&] { os::deallocate(block(), 40, nmt::tag("Stranger")); },
             {"wrong tag", "Stranger", victim_of(40)});
  expect_end([&] { static_cast<void>(os::reallocate(block(), 39, 100, tag)); },
             {"wrong size", victim_of(40)});
  // Nothing may be read from the block before the size has been checked.
  expect_end([&] { static_cast<void>(os::reallocate(block(), 64 * mib, 65 * mib, tag)); },
             {"wrong size", victim_of(40)});
  expect_end([&] { os::deallocate(Block(sized, 40, tag).data(), 40, tag); }, {"already freed"});
  expect_end([&] { os::deallocate(victim(40), 40, tag); }, {"not a block of os::allocate"});
}

#if PAGELEDGER_ASAN

void touch(std::byte* at) { *static_cast<volatile std::byte*>(at) = std::byte{1}; }

TEST(AsanDeathTest, SeesAnOverflowAsItHappens) {
  for (const Form form : all_forms) {
    SCOPED_TRACE(form.name);
    for (const std::ptrdiff_t offset : {-1, 13}) {
      expect_end([&] { touch(Block(form, 13, victim_tag()).data() + offset); },
                 {"AddressSanitizer", "WRITE of size 1"});
    }
  }
}

TEST(AsanDeathTest, SeesAUseAfterFreeOrResize) {
  for (const Form form : plain_forms) {
    SCOPED_TRACE(form.name);
    const auto use_after = [&](void (*change)(Block&)) {
      Block block(form, 13, victim_tag());
      std::byte* stale = block.data();
      change(block);
      const Block successor(form, 13, victim_tag());
      touch(stale);
    };
    expect_end([&] { use_after([](Block& block) { block.free(); }); }, {"heap-use-after-free"});
    expect_end([&] { use_after([](Block& block) { block.resize(14); }); }, {"heap-use-after-free"});
  }
}

TEST(AsanDeathTest, SeesAUseOfAnArenaThatHasBeenReset) {
  expect_end(
      [] {
        os::Arena arena(victim_tag());
        auto* stale = static_cast<std::byte*>(arena.allocate(13));
        arena.reset();
        touch(stale);
      },
      {"AddressSanitizer", "WRITE of size 1"});
}

#endif

}  // namespace
}  // namespace pageledger::test

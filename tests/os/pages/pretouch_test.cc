#include <atomic>
#include <thread>

#include "tests/os/pages/fixture.h"
#include "tests/support/scratch_file.h"

namespace pageledger::test {
namespace {

using PretouchTest = PageTest;

TEST_F(PretouchTest, MakesJustThosePagesResident) {
  std::byte* start = committed(pages(4));
  ASSERT_EQ(residency(start, 4), "....");
  ASSERT_OK(os::pretouch(start + pages(1), pages(2)));
  EXPECT_EQ(residency(start, 4), ".##.");
  EXPECT_EQ(marks(start, 4), "0000");
}

TEST_F(PretouchTest, SkipsGuardsAndInaccessiblePagesAndKeepsContents) {
  std::byte* start = committed(pages(5));
  write_marks(start, "a---e");
  must(os::protect(start, pages(1), Access::read));
  must(os::protect(start + pages(1), pages(1), Access::none));
  must(os::create_stack_guard_pages(start + pages(2), pages(1)));
  ASSERT_OK(os::pretouch(start, pages(5)));
  EXPECT_TRUE(is_resident(start + pages(3)));
  EXPECT_EQ(marks(start, 5), "a--0e");
}

TEST_F(PretouchTest, TakesAView) {
  const ScratchFile file(pages_of("ab"));
  const os::View view = must(os::map(file.path(), tag));
  ASSERT_OK(os::pretouch(view.data(), pages(2)));
  EXPECT_EQ(residency(view.data(), 2), "##");
  EXPECT_EQ(marks(view.data(), 2), "ab");
}

TEST_F(PretouchTest, LosesNoWriteOfAnotherThread) {
  std::byte* start = committed(pages(1));
  const std::atomic_ref<std::uint32_t> counter(*reinterpret_cast<std::uint32_t*>(start));
  std::atomic<bool> done = false;
  std::uint32_t writes = 0;
  std::thread writer([&] {
    for (; !done; ++writes) ++counter;
  });
  while (counter == 0) std::this_thread::yield();
  for (int i = 0; i < 2000; ++i) EXPECT_OK(os::pretouch(start, pages(1)));
  done = true;
  writer.join();
  EXPECT_EQ(counter.load(), writes);
}

TEST_F(PretouchTest, NeedsEveryPageCommitted) {
  std::byte* start = reserved(pages(2));
  must(os::commit(start, pages(1)));
  EXPECT_TRUE(refused(os::pretouch(start, pages(2)), Errc::not_committed, "commit"));
  EXPECT_EQ(residency(start, 2), "..");
}

}  // namespace
}  // namespace pageledger::test

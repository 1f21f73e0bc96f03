#include "tests/os/pages/fixture.h"

namespace pageledger::test {
namespace {

using ProtectTest = PageTest;

TEST_F(ProtectTest, SetsTheAccessAndKeepsContentsAndFigures) {
  std::byte* start = marked("abcde");
  ASSERT_OK(os::protect(start, pages(1), Access::none));
  ASSERT_OK(os::protect(start + pages(1), pages(1), Access::read));
  ASSERT_OK(os::protect(start + pages(2), pages(1), Access::read_execute));
  ASSERT_OK(os::protect(start + pages(3), pages(1), Access::read_write_execute));
  EXPECT_EQ(access_of(start, 5), "-rrww");
  EXPECT_TRUE(holds(tag, pages(5), pages(5)));
  EXPECT_TRUE(audit_is_clean());
  ASSERT_OK(os::protect(start, pages(5), Access::read_write));
  EXPECT_EQ(marks(start, 5), "abcde");
}

TEST_F(ProtectTest, NeedsEveryPageCommitted) {
  std::byte* start = marked("abc");
  must(os::uncommit(start + pages(2), pages(1)));
  EXPECT_TRUE(refused(os::protect(start, pages(3), Access::read), Errc::not_committed, "commit"));
  EXPECT_EQ(access_of(start, 3), "ww-");
}

TEST_F(ProtectTest, CodeRunsOnlyWhileItIsExecutable) {
  std::byte* code = committed(pages(1));
  for (const unsigned char value : {std::uint8_t{7}, std::uint8_t{42}}) {
    ASSERT_OK(os::protect(code, pages(1), Access::read_write));
    write_function(code, value);
    EXPECT_EQ(call_function(code), std::nullopt);
    ASSERT_OK(os::protect(code, pages(1), Access::read_execute));
    EXPECT_EQ(call_function(code), value);
  }
}

TEST_F(ProtectTest, WritableCodeCanBePatchedInPlace) {
  std::byte* code = reserved(pages(1), {.access = Access::read_write_execute});
  write_function(code, 1);
  EXPECT_EQ(call_function(code), 1);
  write_function(code, 2);
  os::flush_instruction_cache(nullptr, 0);
  EXPECT_EQ(call_function(code), 2);
}

}  // namespace
}  // namespace pageledger::test

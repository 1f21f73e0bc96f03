#include "pageledger/nmt/limits.h"
#include "pageledger/os/stack.h"
#include "tests/os/pages/fixture.h"
#include "tests/support/scratch_file.h"

namespace pageledger::test {
namespace {

class MisuseTest : public PageTest {
 protected:
  static void expect_all_refuse(void* address, std::size_t size, Errc code,
                                std::string_view words) {
    const nmt::Usage total = nmt::total();
    for (const RangeCall& call : range_calls()) {
      EXPECT_TRUE(refused(call.run(address, size), code, words)) << call.name;
      EXPECT_EQ(nmt::total(), total) << call.name;
    }
  }
};

TEST_F(MisuseTest, BadRangesAreInvalidAndChangeNothing) {
  std::byte* start = marked("abcd");
  expect_all_refuse(start + 1, pages(2), Errc::invalid_argument, "address");
  expect_all_refuse(start, pages(2) + 1, Errc::invalid_argument, "page size");
  expect_all_refuse(start, 0, Errc::invalid_argument, "0|zero");
  expect_all_refuse(start, 0 - pages(1), Errc::invalid_argument, "wrap");
  expect_all_refuse(base::pointer_to(0 - pages(2)), pages(2), Errc::invalid_argument, "wrap");
  EXPECT_EQ(marks(start, 4), "abcd");
  EXPECT_EQ(access_of(start, 4), "wwww");
  EXPECT_TRUE(is_region(start, pages(4), pages(4), tag));
}

TEST_F(MisuseTest, PartOfAPageIsRefusedAndItsNeighboursSurvive) {
  std::byte* start = marked("ab");
  const std::size_t part = pages(1) / 16;  // 4 KiB, where pages have 64 KiB
  EXPECT_TRUE(refused(os::uncommit(start, part), Errc::invalid_argument, "page size"));
  EXPECT_TRUE(refused(os::uncommit(start + part, part), Errc::invalid_argument, "page size"));
  EXPECT_EQ(marks(start, 2), "ab");
}

TEST_F(MisuseTest, AddressesThatWereNeverReservedAreLeftAlone) {
  expect_all_refuse(nullptr, pages(2), Errc::not_reserved, "reserve");
  expect_all_refuse(free_space(), pages(2), Errc::not_reserved, "reserve");
  std::byte* foreign = map_foreign(pages(2));
  write_marks(foreign, "ab");
  expect_all_refuse(foreign, pages(2), Errc::not_reserved, "reserve");
  nmt::record_reserve(foreign, pages(2), tag);
  nmt::record_commit(foreign, pages(2));
  expect_all_refuse(foreign, pages(2), Errc::not_reserved, "record");
  EXPECT_EQ(marks(foreign, 2), "ab");
  EXPECT_EQ(access_of(foreign, 2), "ww");
  nmt::record_release(foreign, pages(2));
  unmap_foreign(foreign, pages(2));
}

TEST_F(MisuseTest, OnePageThatIsNotReservedStopsTheWholeCall) {
  std::byte* start = marked("abcde");
  must(os::release(start + pages(2), pages(1)));
  expect_all_refuse(start, pages(3), Errc::not_reserved, "reserve");
  expect_all_refuse(start, pages(5), Errc::not_reserved, "reserve");
  expect_all_refuse(start + pages(2), pages(3), Errc::not_reserved, "reserve");
  EXPECT_EQ(marks(start, 5), "ab-de");
  EXPECT_EQ(access_of(start, 5), "ww-ww");
}

TEST_F(MisuseTest, AViewTakesOnlyProtectAndPretouch) {
  const ScratchFile file(pages_of("ab"));
  const os::View view = must(os::map(file.path(), tag));
  for (const RangeCall& call : range_calls()) {
    const std::string_view name = call.name;
    const os::Status status = call.run(view.data(), pages(2));
    EXPECT_TRUE(name == "protect" || name == "pretouch"
                    ? succeeded(status)
                    : refused(status, Errc::not_reserved, "view"))
        << name;
  }
  EXPECT_EQ(marks(view.data(), 2), "ab");
}

TEST_F(MisuseTest, ValuesOutsideAnEnumerationAreInvalid) {
  std::byte* start = marked("a");
  const auto invalid = [](const os::Status& status, std::string_view words) {
    return refused(status, Errc::invalid_argument, words);
  };
  EXPECT_TRUE(invalid(os::commit(start, pages(1), static_cast<Access>(5)), "ccess"));
  EXPECT_TRUE(invalid(os::protect(start, pages(1), static_cast<Access>(-1)), "ccess"));
  EXPECT_TRUE(invalid(os::discard(start, pages(1), static_cast<os::Discard>(2)), "iscard"));
  EXPECT_TRUE(invalid(os::advise(start, pages(1), static_cast<os::Advice>(99)), "dvice"));
  EXPECT_EQ(marks(start, 1), "a");
}

TEST_F(MisuseTest, ErrorsRankArgumentThenReservedThenCommittedThenLimitThenKernel) {
  std::byte* start = reserved(pages(3));
  must(os::release(start + pages(2), pages(1)));
  nmt::set_limit(tag, 0);
  EXPECT_TRUE(
      refused(os::protect(start, pages(3), static_cast<Access>(99)), Errc::invalid_argument));
  EXPECT_TRUE(refused(os::split(start, pages(3), 0, tag, tag), Errc::invalid_argument));
  EXPECT_TRUE(refused(os::commit(start, pages(3) + 1), Errc::invalid_argument));
  EXPECT_TRUE(refused(os::protect(start, pages(3), Access::read), Errc::not_reserved));
  EXPECT_TRUE(refused(os::commit(start, pages(3)), Errc::not_reserved));
  EXPECT_TRUE(refused(os::protect(start, pages(2), Access::read), Errc::not_committed));
  EXPECT_TRUE(refused(os::commit(start, pages(2)), Errc::limit_exceeded));
  EXPECT_TRUE(refused(os::reserve(SIZE_MAX / 8 + 1, tag, {.access = Access::read_write}),
                      Errc::limit_exceeded));
}

TEST_F(MisuseTest, NeitherSuccessNorFailureChangesTheLastError) {
  constexpr int before = 1234;
  const auto keeps_it = [](const auto& action) {
    set_last_error(before);
    static_cast<void>(action());
    return last_error_is(before);
  };
  for (const RangeCall& call : range_calls()) {
    std::byte* start = committed(pages(2));
    EXPECT_TRUE(keeps_it([&] { return call.run(start, pages(2)); })) << call.name;
    static_cast<void>(os::release(start, pages(2)));
  }
  const ScratchFile file("a");
  const std::filesystem::path missing = file.path().parent_path() / "missing";
  const Placement taken = Placement::exactly(reserved(mib));
  EXPECT_TRUE(keeps_it([&] { return os::reserve(mib, tag, {.placement = taken}); }));
  EXPECT_TRUE(keeps_it([&] { return os::reserve(SIZE_MAX / 4 + 1, tag); }));
  EXPECT_TRUE(keeps_it([&] { return os::reserve_large(2 * mib, tag); }));
  EXPECT_TRUE(keeps_it([&] { return os::map(missing, tag); }));
  EXPECT_TRUE(keeps_it([&] { return os::map(file.path(), tag); }));
  EXPECT_TRUE(keeps_it([&] { return os::SharedMemory::create("name", mib, tag); }));
  EXPECT_TRUE(keeps_it([&] { return os::allocate_stack(mib, tag); }));
  EXPECT_TRUE(keeps_it(os::thread_stack));
  EXPECT_TRUE(keeps_it(os::capabilities));
}

TEST(Names, AreTheEnumeratorsOwn) {
  EXPECT_STREQ(os::name(Errc::invalid_argument), "invalid_argument");
  EXPECT_STREQ(os::name(Errc::limit_exceeded), "limit_exceeded");
  EXPECT_STREQ(os::name(Errc::io), "io");
  EXPECT_STREQ(os::name(Access::none), "none");
  EXPECT_STREQ(os::name(Access::read_write_execute), "read_write_execute");
}

}  // namespace
}  // namespace pageledger::test

// Single cases that a real kernel will not show: features that a build machine lacks, and refusals
// at just the wrong moment.
#include <gtest/gtest.h>

#include <optional>

#include "nmt/anomaly.h"
#include "pageledger/os/advice.h"
#include "pageledger/os/stack.h"
#include "tests/model/fake/kernel/machine.h"
#include "tests/support/results.h"
#include "tests/support/sizes.h"

namespace pageledger::fake {
namespace {

using os::Errc;
using os::Numa;
using test::holds;
using test::must;
using test::pages;
using Granted = os::LargePages::Kind;

class OnFakeKernel : public testing::Test {
 protected:
  void boot(const Personality& personality) {
    shut_down();
    machine_.emplace(personality);
  }
  void TearDown() override { shut_down(); }

  static const Page& page_at(const void* address) {
    return kernel().pages.at(base::address_of(address));
  }
  std::byte* reserve(std::size_t size, const os::ReserveOptions& options = {}) {
    return keep(must(os::reserve(size, tag_, options)), size);
  }
  os::LargePages reserve_large(std::size_t size, const os::LargePageOptions& options = {}) {
    const os::LargePages granted = must(os::reserve_large(size, tag_, options));
    keep(granted.address, size);
    return granted;
  }

  nmt::Tag tag_ = test::fresh_tag();
  std::optional<FakeMachine> machine_;

 private:
  std::byte* keep(std::byte* address, std::size_t size) {
    return reservations_.emplace_back(address, size).data();
  }
  void shut_down() {
    if (!machine_) return;
    EXPECT_TRUE(test::audit_is_clean());
    reservations_.clear();
    EXPECT_TRUE(holds(tag_, 0, 0));
    machine_->check_nothing_is_left();
  }

  std::vector<os::Reservation> reservations_;
};

TEST_F(OnFakeKernel, ExplicitLargePagesAreGrantedWholeAndStayCommitted) {
  for (const Personality& personality : {new_linux(), new_windows(), old_windows()}) {
    boot(personality);
    const std::size_t large = os::capabilities().large_page_sizes[0];
    const os::LargePages granted = reserve_large(2 * large);
    EXPECT_EQ(granted.kind, Granted::explicit_pages);
    EXPECT_EQ(granted.page_size, large);
    EXPECT_EQ(page_at(granted.address + large).large_page_size, large);
    EXPECT_TRUE(test::refused(os::uncommit(granted.address, large), Errc::unsupported, "large"));
    EXPECT_TRUE(test::refused(os::release(granted.address, pages(1)), Errc::invalid_argument));
    EXPECT_TRUE(holds(tag_, 2 * large, 2 * large));
  }
}

TEST_F(OnFakeKernel, EachLargePageSizeOnOfferCanBeHad) {
  boot(new_linux());
  const std::size_t second = os::capabilities().large_page_sizes[1];
  EXPECT_EQ(page_at(reserve_large(second, {.page_size = second}).address).large_page_size, second);
  const os::LargePageOptions other{.page_size = 2 * second, .fallback = false};
  EXPECT_TRUE(test::refused(os::reserve_large(2 * second, tag_, other), Errc::unsupported));
}

TEST_F(OnFakeKernel, LargePagesFallBackToTransparentOnesAndThenToOrdinaryOnes) {
  Personality personality = new_linux();
  personality.large_page_pool = 0;
  boot(personality);
  const std::size_t huge = os::capabilities().transparent_huge_page_size;
  EXPECT_TRUE(
      test::failed(os::reserve_large(huge, tag_, {.fallback = false}), Errc::out_of_memory));
  EXPECT_TRUE(holds(tag_, 0, 0));

  reserve(pages(1));  // so that the next addresses are not aligned by luck
  const os::LargePages transparent = reserve_large(huge);
  EXPECT_EQ(transparent.kind, Granted::transparent);
  EXPECT_EQ(transparent.page_size, huge);
  EXPECT_EQ(base::address_of(transparent.address) % huge, 0U);
  EXPECT_EQ(page_at(transparent.address).huge_pages, nmt::HugePages::wanted);

  personality.capabilities.transparent_huge_page_size = 0;
  boot(personality);
  const os::LargePages ordinary = reserve_large(huge);
  EXPECT_EQ(ordinary.kind, Granted::ordinary);
  EXPECT_EQ(ordinary.page_size, pages(1));
  EXPECT_TRUE(holds(tag_, huge, huge));
}

TEST_F(OnFakeKernel, LargePagesFallBackToOrdinaryOnesWhereTransparentOnesHaveNoRoom) {
  Personality personality = new_linux();
  personality.large_page_pool = 0;
  boot(personality);
  const std::size_t huge = os::capabilities().transparent_huge_page_size;
  std::byte* low = machine_->playground().pointer() + huge / 2;
  const os::LargePages granted =
      reserve_large(huge, {.placement = os::Placement::within(low, low + huge)});
  EXPECT_EQ(granted.kind, Granted::ordinary);
  EXPECT_EQ(granted.address, low);
}

TEST_F(OnFakeKernel, TheNodeOfAReservationReachesTheKernel) {
  for (const Personality& personality : {new_linux(), new_windows(), old_windows()}) {
    boot(personality);
    for (const bool mappable : {false, os::capabilities().mappable}) {
      std::byte* address = reserve(pages(8), {.mappable = mappable, .numa = Numa::on(1)});
      ASSERT_OK(os::commit(address, pages(8)));
      EXPECT_EQ(page_at(address + pages(7)).numa, Numa::on(1));
    }
    const Numa beyond = Numa::on(os::capabilities().numa_nodes);
    EXPECT_TRUE(
        test::refused(os::reserve(pages(1), tag_, {.numa = beyond}), Errc::invalid_argument));
  }
}

TEST_F(OnFakeKernel, WindowsNeitherInterleavesNorRebinds) {
  boot(new_windows());
  EXPECT_TRUE(
      test::refused(os::reserve(pages(1), tag_, {.numa = Numa::interleaved()}), Errc::unsupported));
  EXPECT_TRUE(
      test::refused(os::set_numa(reserve(pages(1)), pages(1), Numa::on(0)), Errc::unsupported));
}

TEST_F(OnFakeKernel, AdviceSurvivesUncommitAndCommit) {
  boot(new_linux());
  std::byte* address = reserve(pages(4), {.access = Access::read_write});
  for (const auto advice :
       {os::Advice::no_huge_pages, os::Advice::no_dump, os::Advice::name_by_tag}) {
    ASSERT_OK(os::advise(address, pages(3), advice));
  }
  ASSERT_OK(os::set_numa(address, pages(3), Numa::interleaved()));
  ASSERT_OK(os::uncommit(address, pages(4)));
  ASSERT_OK(os::commit(address, pages(4)));

  const Page& advised = page_at(address + pages(2));
  EXPECT_EQ(advised.huge_pages, nmt::HugePages::unwanted);
  EXPECT_TRUE(advised.no_dump);
  EXPECT_EQ(advised.name, tag_.name());
  EXPECT_EQ(advised.numa, Numa::interleaved());
  EXPECT_FALSE(page_at(address + pages(3)).no_dump);
}

TEST_F(OnFakeKernel, AdviceThatTheKernelWillNotRenewIsAnAnomalyAndIsTriedAgain) {
  boot(new_linux());
  std::byte* address = reserve(pages(1));
  ASSERT_OK(os::advise(address, pages(1), os::Advice::no_dump));
  const std::uint64_t before = nmt::anomaly_count(nmt::Anomaly::advice_lost);
  machine_->begin_call({.first = 2});
  EXPECT_OK(os::uncommit(address, pages(1)));
  EXPECT_TRUE(machine_->end_call().sabotaged);
  EXPECT_EQ(nmt::anomaly_count(nmt::Anomaly::advice_lost), before + 1);
  ASSERT_OK(os::uncommit(address, pages(1)));
  EXPECT_TRUE(page_at(address).no_dump);
}

TEST_F(OnFakeKernel, WritableCodeThatPolicyForbidsIsDeniedAndChangesNothing) {
  constexpr Access code = Access::read_write_execute;
  for (Personality personality : {new_linux(), new_windows()}) {
    personality.denies_writable_code = true;
    boot(personality);
    std::byte* address = reserve(pages(2));
    ASSERT_OK(os::commit(address, pages(1)));
    ASSERT_TRUE(machine_->write(base::address_of(address), 'x'));

    EXPECT_TRUE(test::failed(os::reserve(pages(1), tag_, {.access = code}), Errc::denied));
    EXPECT_TRUE(test::failed(os::reserve(pages(1), tag_, {.access = code, .mappable = true}),
                             Errc::denied));
    EXPECT_TRUE(test::failed(os::commit(address, pages(2), code), Errc::denied));
    EXPECT_TRUE(test::failed(os::protect(address, pages(1), code), Errc::denied));
    EXPECT_TRUE(test::failed(os::map(machine_->file(), tag_, {.access = code}), Errc::denied));
    EXPECT_TRUE(holds(tag_, pages(2), pages(1)));
    EXPECT_EQ(machine_->read(base::address_of(address)), 'x');
    EXPECT_OK(os::protect(address, pages(1), Access::read_execute));
  }
}

TEST_F(OnFakeKernel, ACommitThatFailsHalfDoneIsUndone) {
  for (const Personality& personality : {new_linux(), new_windows()}) {
    boot(personality);
    std::byte* address = reserve(pages(4));
    machine_->begin_call({.first = 1, .half_done = true});
    EXPECT_TRUE(test::failed(os::commit(address, pages(4)), Errc::out_of_memory));
    machine_->end_call();
    EXPECT_EQ(machine_->read(base::address_of(address)), std::nullopt);
    EXPECT_TRUE(holds(tag_, pages(4), 0));
  }
}

TEST_F(OnFakeKernel, ACommitThatCannotBeUndoneIsPartialAndCounted) {
  for (const Personality& personality : {new_linux(), new_windows()}) {
    boot(personality);
    std::byte* address = reserve(pages(2));
    machine_->begin_call({.first = 1, .count = 10, .half_done = true});
    const os::Status status = os::commit(address, pages(2));
    machine_->end_call();
    EXPECT_TRUE(!status && status.error().partial);
    EXPECT_TRUE(holds(tag_, pages(2), pages(1)));
  }
}

TEST_F(OnFakeKernel, AViewOverChargedAndUnchargedPagesIsUnmappedWhole) {
  boot(new_linux());
  std::byte* address = machine_->playground().pointer();
  for (const bool uncharged : {false, true}) {
    const auto there = os::Placement::exactly(address + pages(uncharged ? 1 : 0));
    reserve(pages(1), {.placement = there, .mappable = true, .uncharged = uncharged});
  }
  const os::MapOptions over_both{.size = pages(2), .placement = os::Placement::exactly(address)};
  for (const std::size_t failing : {2U, 0U}) {
    os::View view = must(os::map(machine_->file(), tag_, over_both));
    machine_->begin_call({.first = failing});
    EXPECT_OK(view.unmap());
    machine_->end_call();
    EXPECT_TRUE(holds(tag_, pages(2), 0, 0));
  }
  EXPECT_FALSE(page_at(address).uncharged);
  EXPECT_TRUE(page_at(address + pages(1)).uncharged);
}

TEST_F(OnFakeKernel, AMisalignedAllocationThatCannotBeFreedIsLikeAnyOtherTakenAddress) {
  boot(old_windows());
  const std::size_t large = os::capabilities().large_page_sizes[0];
  std::byte* first = reserve(pages(1));
  machine_->begin_call({.first = 2});
  EXPECT_TRUE(test::failed(os::reserve(large, tag_, {.alignment = large}), Errc::out_of_memory));
  const os::LargePageOptions over_it{.placement = os::Placement::exactly(first + large)};
  EXPECT_TRUE(test::failed(os::reserve_large(large, tag_, over_it), Errc::address_taken));
  machine_->end_call();
}

}  // namespace
}  // namespace pageledger::fake

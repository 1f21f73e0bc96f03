#include <utility>

#include "pageledger/os/reservation.h"
#include "tests/os/pages/fixture.h"

namespace pageledger::test {
namespace {

using ReservationTest = PageTest;
using os::Reservation;

TEST_F(ReservationTest, ReleasesItsPagesWhenDestroyed) {
  const std::byte* start = nullptr;
  {
    const Reservation owner = must(Reservation::create(pages(3), tag, {.access = Access::read}));
    start = owner.data();
    EXPECT_TRUE(is_region(start, owner.size(), pages(3), tag));
    must(os::split(owner.data(), pages(3), pages(1), tag, other));
  }
  EXPECT_FALSE(kernel_holds(start));
  EXPECT_TRUE(holds(tag, 0, 0));
  EXPECT_TRUE(holds(other, 0, 0));
}

TEST_F(ReservationTest, MovesWithoutReleasingTwice) {
  Reservation first = must(Reservation::create(pages(1), tag));
  Reservation second = must(Reservation::create(pages(2), other));
  Reservation third(std::move(first));
  second = std::move(third);
  Reservation& same = second;
  second = std::move(same);
  EXPECT_TRUE(holds(tag, pages(1), 0));
  EXPECT_TRUE(holds(other, 0, 0));
  EXPECT_TRUE(is_region(second.data(), second.size(), 0, tag));
}

TEST_F(ReservationTest, AdoptsAndDetachesPages) {
  std::byte* start = reserved(pages(2));
  EXPECT_EQ(Reservation(start, pages(2)).detach().data(), start);
  EXPECT_TRUE(holds(tag, pages(2), 0));
  Reservation owner(start, pages(2));
  EXPECT_OK(owner.release());
  EXPECT_EQ(owner.data(), nullptr);
  EXPECT_OK(owner.release());
  EXPECT_TRUE(holds(tag, 0, 0));
}

TEST_F(ReservationTest, TellsOfFailures) {
  EXPECT_TRUE(refused(Reservation::create(1, tag), Errc::invalid_argument, "page size"));
  Reservation owner = must(Reservation::create(pages(2), tag));
  must(os::release(owner.data(), pages(1)));
  EXPECT_TRUE(refused(owner.release(), Errc::not_reserved));
  EXPECT_EQ(owner.detach().size(), pages(2));
}

}  // namespace
}  // namespace pageledger::test

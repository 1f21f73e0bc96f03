#include "tests/os/pages/fixture.h"

namespace pageledger::test {
namespace {

class PlacementTest : public PageTest {
 protected:
  os::Result<std::byte*> place(std::size_t size, Placement placement, std::size_t alignment = 0) {
    return os::reserve(size, other, {.alignment = alignment, .placement = placement});
  }

  std::byte* const space = free_space();
};

TEST_F(PlacementTest, ExactlyTakesAFreeAddress) {
  EXPECT_EQ(must(place(mib, Placement::exactly(space))), space);
  EXPECT_TRUE(is_region(space, mib, 0, other));
}

TEST_F(PlacementTest, ExactlyNeverReplacesAReservation) {
  std::byte* taken = reserved(
      granules(1), {.placement = Placement::exactly(space + mib), .access = Access::read_write});
  write_marks(taken, "a");
  EXPECT_TRUE(gave(place(granules(1), Placement::exactly(taken)), Errc::address_taken));
  EXPECT_TRUE(gave(place(mib + pages(1), Placement::exactly(space)), Errc::address_taken));
  EXPECT_TRUE(gave(place(4 * mib, Placement::exactly(space)), Errc::address_taken));
  EXPECT_EQ(marks(taken, 1), "a");
  EXPECT_FALSE(kernel_holds(space));
  EXPECT_TRUE(holds(other, 0, 0));
}

TEST_F(PlacementTest, NoPlacementReplacesAForeignMapping) {
  std::byte* foreign = map_foreign(mib);
  write_marks(foreign, "a");
  EXPECT_TRUE(gave(place(mib, Placement::exactly(foreign)), Errc::address_taken));
  EXPECT_TRUE(
      gave(place(pages(1), Placement::within(foreign, foreign + mib)), Errc::address_taken));
  EXPECT_NE(must(place(mib, Placement::hint(foreign))), foreign);
  EXPECT_EQ(marks(foreign, 1), "a");
  EXPECT_TRUE(holds(other, mib, 0));
  unmap_foreign(foreign, mib);
}

TEST_F(PlacementTest, ExactlyRefusesAnAddressThatCannotBe) {
  const auto refuses = [this](const void* address, std::size_t alignment, std::string_view words) {
    return refused(place(mib, Placement::exactly(address), alignment), Errc::invalid_argument,
                   words);
  };
  EXPECT_TRUE(refuses(nullptr, 0, "null|0"));
  EXPECT_TRUE(refuses(space + 1, 0, "page size|granularity"));
  EXPECT_TRUE(refuses(space + mib, 2 * mib, "align"));
  EXPECT_TRUE(refuses(base::pointer_to(0 - granules(1)), 0, "wrap"));
  if (granules(1) != pages(1)) {
    EXPECT_TRUE(refuses(space + pages(1), 0, "granularity"));
  }
}

TEST_F(PlacementTest, HintIsTakenWhenFreeAndRoundedUp) {
  EXPECT_EQ(must(place(mib, Placement::hint(space))), space);
  EXPECT_EQ(must(place(mib, Placement::hint(space + 2 * mib + 1))), space + 2 * mib + granules(1));
  EXPECT_EQ(must(place(mib, Placement::hint(space + 5 * mib), 4 * mib)), space + 8 * mib);
}

TEST_F(PlacementTest, AHintThatCannotBeHadGoesAnywhere) {
  reserved(mib, {.placement = Placement::exactly(space)});
  for (const std::uintptr_t hint : {address_of(space), std::uintptr_t{0}, UINTPTR_MAX / 2 + 1,
                                    UINTPTR_MAX - mib, UINTPTR_MAX}) {
    const std::byte* start = must(place(mib, Placement::hint(base::pointer_to(hint)), 2 * mib));
    EXPECT_EQ(address_of(start) % (2 * mib), 0U);
    EXPECT_TRUE(is_region(start, mib, 0, other));
  }
}

TEST_F(PlacementTest, WithinFindsTheOnlyHoleThatFits) {
  // Holes of 1, 1, 2 and 1 MiB.
  for (const std::size_t taken : {0U, 2U, 4U, 7U, 9U}) {
    reserved(mib, {.placement = Placement::exactly(space + taken * mib)});
  }
  const Placement window = Placement::within(space, space + 10 * mib);
  EXPECT_TRUE(gave(place(2 * mib + pages(1), window), Errc::address_taken));
  EXPECT_EQ(must(place(2 * mib, window)), space + 5 * mib);
  EXPECT_EQ(must(place(mib, window, 8 * mib)), space + 8 * mib);
  EXPECT_OK(place(mib, window));
  EXPECT_OK(place(mib, window));
  EXPECT_TRUE(gave(place(pages(1), window), Errc::address_taken));
  EXPECT_TRUE(holds(other, 5 * mib, 0));
}

TEST_F(PlacementTest, WithinTakesAnyBytesAsBounds) {
  EXPECT_TRUE(gave(place(mib, Placement::within(space + 1, space + mib + granules(1) - 1)),
                   Errc::address_taken));
  EXPECT_EQ(must(place(mib, Placement::within(space + 1, space + mib + granules(1)))),
            space + granules(1));
}

TEST_F(PlacementTest, WithinAlignsAnAddressInside) {
  const std::byte* start =
      reserved(2 * mib, {.alignment = 4 * mib,
                         .placement = Placement::within(space, space + 6 * mib),
                         .alignment_offset = mib});
  EXPECT_EQ(start, space + 3 * mib);
}

TEST_F(PlacementTest, WithinServesTheLowAddressesAndTheWholeSpace) {
  const std::byte* low = must(place(mib, Placement::within(nullptr, base::pointer_to(4 * gib))));
  EXPECT_NE(low, nullptr);
  EXPECT_LE(address_of(low) + mib, 4 * gib);
  EXPECT_OK(place(mib, Placement::within(nullptr, base::pointer_to(UINTPTR_MAX))));
  EXPECT_TRUE(gave(place(mib, Placement::within(base::pointer_to(UINTPTR_MAX / 2 + 1),
                                                base::pointer_to(UINTPTR_MAX))),
                   Errc::address_taken));
}

TEST_F(PlacementTest, WithinRefusesBoundsInTheWrongOrder) {
  EXPECT_TRUE(refused(place(mib, Placement::within(space + 4 * mib, space)), Errc::invalid_argument,
                      "within|low|bound"));
}

}  // namespace
}  // namespace pageledger::test

#include <windows.h>

#include "tests/stacktrace/support.h"

namespace pageledger::stacktrace {
namespace {

using WindowsUnwinder = StackTest;

TEST_F(WindowsUnwinder, RefusesFramePointersAndKeepsWorking) {
  EXPECT_FALSE(set_unwinder(Unwinder::frame_pointer));
  const CapturedChain chain{Specimen("plain")};
  EXPECT_EQ(chain.captured(), chain.truth());
}

TEST_F(WindowsUnwinder, WorksOnAFiber) {
  struct Trip {
    void* home = ConvertThreadToFiber(nullptr);
    Stack captured;
    Stack truth;
  } trip;
  void* fiber = CreateFiber(
      1 << 20,
      [](void* context) {
        Trip& self = *static_cast<Trip*>(context);
        {
          const CapturedChain chain{Specimen("plain")};
          self.captured = chain.captured();
          self.truth = chain.truth();
        }
        SwitchToFiber(self.home);
      },
      &trip);
  SwitchToFiber(fiber);
  DeleteFiber(fiber);
  ConvertFiberToThread();
  EXPECT_EQ(trip.captured.size(), Chain::length + 1);
  EXPECT_EQ(trip.captured, trip.truth);
}

}  // namespace
}  // namespace pageledger::stacktrace

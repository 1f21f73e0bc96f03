// Taking addresses from the kernel, and giving them back. With the page lock held.
#pragma once

#include "nmt/pages/attributes.h"
#include "os/pages/call.h"
#include "os/pages/placement.h"

namespace pageledger::os {

struct NewPages {
  Fit fit;
  Placement placement;
  Access access = Access::none;  // anything else also commits
  nmt::Attributes attributes;    // as reserved pages; their options are the kernel's too
};

// Takes the lock itself, and runs `body` once limits have admitted the pages.
template <class Body>
std::invoke_result_t<Body> reserving_call(const NewPages& wanted, Body body) noexcept {
  return Gate::pass([&](Gate& gate) {
    return page_call(Need::to_grow, [&]() -> std::invoke_result_t<Body> {
      const Status admitted =
          gate.admit(wanted.attributes.tag(), wanted.access == Access::none ? 0 : wanted.fit.size);
      return admitted ? body() : admitted.error();
    });
  });
}

// A reservation with an id of its own.
Result<Range> reserve_pages(const NewPages& wanted) noexcept;
// The range has been surveyed.
Status release_pages(Range range) noexcept;

// Releases what a failing call has just reserved, and returns its error.
Error abandon_pages(Range range, Error error) noexcept;

// Records what the kernel has just handed out, over whatever stale record was there.
void adopt(Range range, nmt::Attributes attributes) noexcept;

// Frees the allocations in and next to a range that hold nothing but retained pages.
void free_dead_allocations(Range range) noexcept;

}  // namespace pageledger::os

// Holding the tracker and the kernel against the model. A difference throws.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tests/model/world.h"

namespace pageledger::model {

// Retained pages, and those of other threads, count as released.
Facts tracked_facts(const World& world, std::uintptr_t address);
// Which pages are retained is the library's own choice, so the model asks.
bool is_retained(std::uintptr_t address);
bool tracked_as_committed(const Backing& backing, std::size_t index);

void compare_figures(const World& world);
// With the page on each side.
void compare_pages(World& world, Range range);
void compare_all(World& world);

// Only a record may lack its pages.
void require_clean_audit(const Model& model = {});

}  // namespace pageledger::model

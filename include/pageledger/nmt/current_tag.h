// A tag for code that cannot be handed one, such as a library's allocation hook.
#pragma once

#include "pageledger/export.h"
#include "pageledger/nmt/tag.h"

namespace pageledger::nmt {

// The calling thread's current tag; "Unknown" until it sets one. A call that takes a tag never
// looks at it: write os::malloc(size, nmt::current_tag()).
PAGELEDGER_API Tag current_tag() noexcept;

// Returns the one before. The tag belongs to the thread, so a fiber scheduler swaps it by hand.
PAGELEDGER_API Tag set_current_tag(Tag tag) noexcept;

class [[nodiscard]] ScopedTag {
 public:
  explicit ScopedTag(Tag tag) noexcept : outer_(set_current_tag(tag)) {}
  ~ScopedTag() { set_current_tag(outer_); }
  ScopedTag(const ScopedTag&) = delete;
  ScopedTag& operator=(const ScopedTag&) = delete;

 private:
  Tag outer_;
};

}  // namespace pageledger::nmt

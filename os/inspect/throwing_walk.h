// The back ends' walks are noexcept, but a visitor that allocates can throw.
#pragma once

#include <exception>

namespace pageledger::os {

// Calls `walk(where, visit)`. An exception from `visit` ends the walk, and is thrown on afterwards.
template <class Walk, class Where, class Visit>
auto throwing_walk(Walk walk, Where where, Visit visit) {
  std::exception_ptr thrown;
  const auto result = walk(where, [&](const auto& item) noexcept -> bool {
    try {
      return !thrown && visit(item);
    } catch (...) {
      thrown = std::current_exception();
      return false;
    }
  });
  if (thrown) std::rethrow_exception(thrown);
  return result;
}

}  // namespace pageledger::os

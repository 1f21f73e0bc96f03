// A fact about the system that is found out once.
#pragma once

#include <atomic>
#include <cstdint>

namespace pageledger::base {

// Unlike a function's static variable it never waits, so a fork or a signal in the middle of the
// first use does no harm. Threads that race each find the fact out for themselves.
template <class T>
class Cached {
 public:
  template <class Find>
  T get(Find find) noexcept {
    if (state_.load(std::memory_order_acquire) == Phase::known) [[likely]]
      return value_;
    const T found = find();
    Phase expected = Phase::unknown;
    if (state_.compare_exchange_strong(expected, Phase::being_stored)) {
      value_ = found;
      state_.store(Phase::known, std::memory_order_release);
    }
    return found;
  }

 private:
  enum class Phase : std::uint8_t { unknown, being_stored, known };

  std::atomic<Phase> state_ = Phase::unknown;
  T value_{};
};

}  // namespace pageledger::base

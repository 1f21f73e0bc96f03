// A global that is made on first use and never destroyed.
#pragma once

#include <array>
#include <cstddef>
#include <new>

namespace pageledger::base {

// For types without a constexpr constructor. The caller's lock guards the first use, like any
// other.
template <class T>
class Immortal {
 public:
  T& operator*() noexcept {
    if (object_ == nullptr) [[unlikely]]
      object_ = new (storage_.data()) T();
    return *object_;
  }
  T* operator->() noexcept { return &**this; }

 private:
  T* object_ = nullptr;
  alignas(T) std::array<std::byte, sizeof(T)> storage_{};
};

}  // namespace pageledger::base

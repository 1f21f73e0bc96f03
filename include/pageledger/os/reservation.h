// An owner for reserved pages.
#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "pageledger/export.h"
#include "pageledger/os/pages.h"

namespace pageledger::os {

// Releases its pages when destroyed. Use the page calls on any part of it, except os::release.
// Views inside it must go first.
class PAGELEDGER_API Reservation {
 public:
  static Result<Reservation> create(std::size_t size, nmt::Tag tag,
                                    const ReserveOptions& options = {}) noexcept;

  Reservation() noexcept = default;
  // Takes over pages that are already reserved.
  Reservation(std::byte* address, std::size_t size) noexcept : pages_(address, size) {}
  Reservation(Reservation&& other) noexcept : pages_(other.detach()) {}
  Reservation& operator=(Reservation&& other) noexcept {
    Reservation old(std::move(other));
    std::swap(pages_, old.pages_);
    return *this;
  }
  ~Reservation();

  std::byte* data() const noexcept { return pages_.data(); }
  std::size_t size() const noexcept { return pages_.size(); }

  // Like the destructor, but tells of a failure; it then still owns what was not released.
  Status release() noexcept;
  // Gives up the pages without releasing them.
  std::span<std::byte> detach() noexcept { return std::exchange(pages_, {}); }

 private:
  std::span<std::byte> pages_;
};

}  // namespace pageledger::os

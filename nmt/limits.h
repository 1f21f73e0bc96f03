// Limits and fault injection, as the page layer sees them. It reports every change in committed
// bytes here, limit or not. Only `handle_refusal` takes a lock or calls the user.
#pragma once

#include <cstdint>
#include <optional>

#include "pageledger/nmt/limits.h"
#include "pageledger/nmt/tag.h"

namespace pageledger::nmt {

using Refusal = LimitEvent;

// Charges the tag and the total, or neither. Call it before the system call, under LockId::pages.
[[nodiscard]] std::optional<Refusal> charge_committed(Tag tag, std::uint64_t bytes) noexcept;
void force_charge_committed(Tag tag, std::uint64_t bytes) noexcept;
void uncharge_committed(Tag tag, std::uint64_t bytes) noexcept;

// Checks only the tag that receives. Call it under LockId::pages.
[[nodiscard]] std::optional<Refusal> move_committed(Tag from, Tag to, std::uint64_t bytes) noexcept;
void force_move_committed(Tag from, Tag to, std::uint64_t bytes) noexcept;

enum class Attempt : std::uint8_t { first, retry };

// Call it with no lock held. True, only after a first attempt, if the user's handler asks for a
// retry. Otherwise the call fails, or the process ends here if the limit is fatal.
[[nodiscard]] bool handle_refusal(const Refusal& refusal, Attempt attempt) noexcept;

// Ask once for each call that wants more memory. If true, it fails as out of memory.
[[nodiscard]] bool should_inject_fault(Tag tag) noexcept;

}  // namespace pageledger::nmt

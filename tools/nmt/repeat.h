// Asks a process again and again.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>

namespace pageledger::tool {

// Calls `step` now and then after each interval, `count` times or until Ctrl-C. Without a count, it
// is also a good end when the process goes away after the first step.
void repeat(std::chrono::milliseconds interval, std::optional<std::size_t> count,
            const std::function<void()>& step);

}  // namespace pageledger::tool

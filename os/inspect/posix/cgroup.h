// The memory limit of a process's control groups, of either version.
#pragma once

#include <cstdint>
#include <optional>

namespace pageledger::os {

// The lowest on the way from the process's own group up to the highest that it can see. The
// arguments are the paths of its cgroup and mountinfo files.
std::optional<std::uint64_t> cgroup_memory_limit(const char* groups, const char* mounts);

}  // namespace pageledger::os

#include "os/inspect/posix/cgroup.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "os/inspect/probe.h"
#include "os/inspect/throwing_walk.h"
#include "os/posix/proc_file.h"

namespace pageledger::os {
namespace {

// Version 1 writes "no limit" as the largest signed number, rounded down to a page.
constexpr std::uint64_t unlimited_from = std::uint64_t{1} << 62U;

struct MemoryGroup {
  std::string path;
  bool unified = false;  // version 2
};

bool lists_memory(const std::string& controllers) {
  return absl::StrContains(',' + controllers + ',', ",memory,");
}

// Lines are "id:controllers:path". Where both versions are mounted, one that names memory has it.
std::optional<MemoryGroup> find_memory_group(const char* groups) {
  std::optional<MemoryGroup> group;
  throwing_walk(posix::for_each_line, groups, [&group](std::string_view line) {
    const std::vector<std::string> fields =
        absl::StrSplit(std::string(line), absl::MaxSplits(':', 2));
    if (fields.size() == 3 && (fields[1].empty() || lists_memory(fields[1]))) {
      group = {fields[2], fields[1].empty()};
    }
    return !group || group->unified;
  });
  return group;
}

struct GroupFolder {
  std::string mount_point;
  std::string below;  // empty, or begins with a slash
};

// Lines are "id parent device root mount-point options... - type source options".
std::optional<GroupFolder> folder_in_mount(std::string_view line, const MemoryGroup& group) {
  const std::vector<std::string> fields = absl::StrSplit(std::string(line), ' ');
  if (fields.size() < 10) return std::nullopt;
  const std::string& type = fields[fields.size() - 3];
  if (group.unified ? type != "cgroup2" : type != "cgroup" || !lists_memory(fields.back())) {
    return std::nullopt;
  }
  std::string root;
  GroupFolder folder;
  if (!absl::CUnescape(fields[3], &root) || !absl::CUnescape(fields[4], &folder.mount_point)) {
    return std::nullopt;
  }
  if (root == "/") root.clear();
  // A group outside the process's cgroup namespace begins with "/..", and has no folder.
  const std::string path = group.path + '/';
  if (!path.starts_with(root + '/') || path.starts_with(root + "/../")) return std::nullopt;
  folder.below = group.path.substr(root.size());
  return folder;
}

}  // namespace

std::optional<std::uint64_t> cgroup_memory_limit(const char* groups, const char* mounts) {
  const std::optional<MemoryGroup> group = find_memory_group(groups);
  if (!group) return std::nullopt;
  std::optional<GroupFolder> folder;
  throwing_walk(posix::for_each_line, mounts, [&](std::string_view line) {
    // A later mount may hide an earlier one.
    if (std::optional<GroupFolder> found = folder_in_mount(line, *group)) folder = std::move(found);
    return true;
  });
  if (!folder) return std::nullopt;

  const char* file = group->unified ? "/memory.max" : "/memory.limit_in_bytes";
  std::uint64_t lowest = unlimited_from;
  for (;; folder->below.erase(folder->below.rfind('/'))) {
    const std::string path = folder->mount_point + folder->below + file;
    lowest = std::min(lowest, posix::read_number(path.c_str()).value_or(lowest));
    if (folder->below.empty()) break;
  }
  return lowest < unlimited_from ? std::optional(lowest) : std::nullopt;
}

std::optional<std::uint64_t> pd_memory_limit() {
  return cgroup_memory_limit("/proc/thread-self/cgroup", "/proc/thread-self/mountinfo");
}

}  // namespace pageledger::os

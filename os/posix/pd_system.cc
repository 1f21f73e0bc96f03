// What this kernel can do, and advice to it.
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "base/cached.h"
#include "base/fixed_text.h"
#include "base/system.h"
#include "os/pd.h"
#include "os/posix/proc_file.h"
#include "os/posix/system_calls.h"

namespace pageledger::os {
namespace {

// The kernel's bit set of nodes, as large as any kernel has it.
struct NodeSet {
  static constexpr unsigned long capacity = 1024;
  static constexpr unsigned word_bits = sizeof(unsigned long) * CHAR_BIT;

  bool load_allowed() noexcept {
    return syscall(SYS_get_mempolicy, nullptr, words.data(), capacity, nullptr,
                   MPOL_F_MEMS_ALLOWED) == 0;
  }
  void add(unsigned node) noexcept { words[node / word_bits] |= 1UL << node % word_bits; }
  bool has(unsigned node) const noexcept {
    return (words[node / word_bits] >> node % word_bits & 1) != 0;
  }

  std::array<unsigned long, capacity / word_bits> words{};
};

unsigned count_numa_nodes() noexcept {
  NodeSet allowed;
  if (!allowed.load_allowed()) return 0;
  unsigned count = NodeSet::capacity;
  while (count > 0 && !allowed.has(count - 1)) --count;
  return count;
}

std::size_t find_transparent_page_size() noexcept {
  bool enabled = false;
  posix::for_each_line("/sys/kernel/mm/transparent_hugepage/enabled", [&](std::string_view line) {
    enabled = line.find("[never]") == std::string_view::npos;
    return false;
  });
  if (!enabled || !posix::advice_exists(MADV_HUGEPAGE)) return 0;
  return posix::read_number("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size").value_or(0);
}

// By name, since listing the folder would allocate.
void find_large_page_sizes(Capabilities& found) noexcept {
  constexpr std::size_t largest = std::size_t{16} << 30;
  auto* next = found.large_page_sizes.begin();
  for (std::size_t size = 2 * found.page_size;
       size <= largest && next != found.large_page_sizes.end(); size *= 2) {
    base::FixedText<64> path;
    path << "/sys/kernel/mm/hugepages/hugepages-" << size / 1024 << "kB";
    if (access(path.c_str(), F_OK) == 0) *next++ = size;
  }
}

int name_mapping(Range range, const char* name) noexcept {
  return prctl(posix::pr_set_vma, posix::pr_set_vma_anon_name, range.begin, range.size(), name);
}

Capabilities find_capabilities() noexcept {
  const base::KeepLastError keep;
  Capabilities found;
  found.page_size = found.allocation_granularity = pd_geometry().page_size;
  found.partial_release = found.uncharged = found.mappable = found.shared_uncommit = true;
  found.light_guards = posix::advice_exists(posix::madv_guard_install);
  found.dump_exclusion = posix::advice_exists(MADV_DONTDUMP);
  found.mapping_names = name_mapping({}, nullptr) == 0;
  found.transparent_huge_page_size = find_transparent_page_size();
  find_large_page_sizes(found);
  found.numa_nodes = count_numa_nodes();
  found.numa_interleave = found.numa_rebind = found.numa_nodes != 0;
  return found;
}

// The kernel takes 79 printable ASCII characters, and not all of those.
base::FixedText<79> mapping_name(std::string_view name) noexcept {
  base::FixedText<79> result;
  for (const char letter : name) {
    const bool refused = letter < ' ' || letter > '~' ||
                         std::string_view("[]\\$`").find(letter) != std::string_view::npos;
    result << (refused ? '_' : letter);
  }
  return result;
}

int carry_out(Range range, Advice advice, std::string_view name) noexcept {
  switch (advice) {
    case Advice::huge_pages:
      return madvise(range.pointer(), range.size(), MADV_HUGEPAGE);
    case Advice::no_huge_pages:
      return madvise(range.pointer(), range.size(), MADV_NOHUGEPAGE);
    case Advice::no_dump:
      return madvise(range.pointer(), range.size(), MADV_DONTDUMP);
    case Advice::dump:
      return madvise(range.pointer(), range.size(), MADV_DODUMP);
    case Advice::name_by_tag:
      return name_mapping(range, mapping_name(name).c_str());
    case Advice::no_name:
      break;
  }
  return name_mapping(range, nullptr);
}

}  // namespace

Geometry pd_geometry() noexcept {
  static constinit base::Cached<std::uint32_t> cached;
  const std::uint32_t page = cached.get([] { return static_cast<std::uint32_t>(getpagesize()); });
  return {.page_size = page, .granularity = page, .whole_allocations = false};
}

Capabilities pd_capabilities() noexcept {
  static constinit base::Cached<Capabilities> cached;
  return cached.get(find_capabilities);
}

Status pd_advise(Range range, Advice advice, std::string_view name) noexcept {
  return posix::memory_status(carry_out(range, advice, name), "the kernel refused the advice");
}

Status pd_bind(Range range, Numa numa) noexcept {
  NodeSet nodes;
  unsigned long mode = MPOL_DEFAULT;
  if (numa.kind == Numa::Kind::node) {
    mode = MPOL_PREFERRED;
    nodes.add(numa.node);
  } else if (numa.kind == Numa::Kind::interleaved) {
    mode = MPOL_INTERLEAVE;
    nodes.load_allowed();
  }
  return posix::memory_status(
      syscall(SYS_mbind, range.begin, range.size(), mode, nodes.words.data(), NodeSet::capacity, 0),
      "this process may not take memory from that NUMA node");
}

}  // namespace pageledger::os

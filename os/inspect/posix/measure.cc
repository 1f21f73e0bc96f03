// The files are the calling thread's: those of /proc/self are empty once the main thread has
// exited.
#include <algorithm>
#include <charconv>
#include <span>
#include <string_view>

#include "os/inspect/parts.h"
#include "os/inspect/posix/pagemap.h"
#include "os/inspect/posix/share_out.h"
#include "os/inspect/probe.h"
#include "os/inspect/throwing_walk.h"
#include "os/pd.h"
#include "os/posix/proc_file.h"

namespace pageledger::os {
namespace {

// Listed with the process's mappings, but above its address space.
bool is_gate(std::string_view name) noexcept { return name == "[vsyscall]" || name == "[vectors]"; }

Origin origin_of(const posix::MapsLine& line) noexcept {
  // Shared and huge anonymous memory lie in files of the kernel's own.
  if (line.name == "/dev/zero (deleted)" || line.name == "/anon_hugepage (deleted)" ||
      line.name.starts_with("[anon")) {
    return Origin::anonymous;
  }
  if (line.has_file) return Origin::file;
  const bool from_kernel = is_gate(line.name) || line.name == "[vdso]" ||
                           line.name.starts_with("[vvar") || line.name == "[sigpage]";
  return from_kernel ? Origin::image : Origin::anonymous;
}

// A mapping that changes between two reads of the file can be listed twice. Says whether any of it
// was new.
bool add_line(Measurement& measurement, const posix::MapsLine& line, PartEnd part_end) {
  Range range = line.range;
  if (!measurement.mappings.empty()) {
    range.begin = std::max(range.begin, measurement.mappings.back().range.end);
  }
  if (range.empty()) return false;
  add_mapping(measurement, {range, line.access, origin_of(line), std::string(line.name)}, part_end);
  return true;
}

std::optional<Measurement> measure_by_scan(const Pagemap& pagemap, PartEnd part_end) {
  Measurement measurement;
  Range scanned;
  const bool listed =
      throwing_walk(posix::for_each_line, "/proc/thread-self/maps", [&](std::string_view text) {
        const std::optional<posix::MapsLine> line = posix::parse_maps_line(text);
        if (line && add_line(measurement, *line, part_end) && !is_gate(line->name)) {
          scanned.end = line->range.end;
        }
        return true;
      });
  Tally tally(measurement.parts);
  const auto count = [&tally](Range pages, PageUse use) {
    if (use == PageUse::resident) tally.add(pages, &Part::resident);
    if (use == PageUse::swapped) tally.add(pages, &Part::swapped);
  };
  if (!listed || !pagemap.scan(scanned, count)) return std::nullopt;
  return measurement;
}

// The bytes of a line such as "Rss:    8 kB"; 0 if it has another key.
std::uint64_t smaps_bytes(std::string_view line, std::string_view key) noexcept {
  if (!line.starts_with(key)) return 0;
  line.remove_prefix(std::min(line.find_first_not_of(' ', key.size()), line.size()));
  std::uint64_t kilobytes = 0;
  std::from_chars(line.data(), line.data() + line.size(), kilobytes);
  return kilobytes * 1024;
}

std::optional<Measurement> measure_by_smaps(const Pagemap& pagemap, PartEnd part_end) {
  Measurement measurement;
  std::vector<Part> wholes;  // one for each mapping
  std::size_t page_size = pd_geometry().page_size;
  bool is_new = false;
  bool is_shared = false;
  const bool listed =
      throwing_walk(posix::for_each_line, "/proc/thread-self/smaps", [&](std::string_view text) {
        if (const std::optional<posix::MapsLine> line = posix::parse_maps_line(text)) {
          is_new = add_line(measurement, *line, part_end);
          is_shared = line->shared;
          if (is_new) wholes.push_back({measurement.mappings.back().range});
        } else if (is_new) {
          wholes.back().resident += smaps_bytes(text, "Rss:") +
                                    smaps_bytes(text, "Shared_Hugetlb:") +
                                    smaps_bytes(text, "Private_Hugetlb:");
          // Swapped shared memory is billed to its object, and a scan does not see it either.
          if (!is_shared) wholes.back().swapped += smaps_bytes(text, "Swap:");
          if (const std::uint64_t size = smaps_bytes(text, "MMUPageSize:"); size != 0) {
            page_size = std::min(page_size, static_cast<std::size_t>(size));
          }
        }
        return true;
      });
  // An emulator may show its own addresses, or no figures. This stack is surely resident.
  const bool credible = std::any_of(wholes.begin(), wholes.end(), [&listed](const Part& whole) {
    return whole.resident != 0 && whole.range.contains(base::address_of(&listed));
  });
  if (!listed || !credible) return std::nullopt;

  std::span<Part> rest = measurement.parts;
  for (const Part& whole : wholes) {
    share_out(whole, take_parts(rest, whole.range), pagemap, page_size);
  }
  return measurement;
}

}  // namespace

std::optional<Measurement> pd_measure_process(PartEnd part_end) {
  const Pagemap pagemap;
  const Pagemap::Scan needed =
      pd_capabilities().light_guards ? Pagemap::Scan::with_markers : Pagemap::Scan::without_markers;
  return pagemap.scan_support() >= needed ? measure_by_scan(pagemap, part_end)
                                          : measure_by_smaps(pagemap, part_end);
}

}  // namespace pageledger::os

#include <elf.h>
#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "base/lock.h"
#include "stacktrace/build_id.h"
#include "stacktrace/symbols.h"

namespace pageledger::stacktrace {
namespace {

// A module as it can be copied without allocating.
struct ListedModule {
  base::Range range;
  std::uintptr_t bias = 0;
  base::Range name;      // offsets into the list's bytes
  base::Range build_id;  // the same
};

// Fills the capacity that it was given, and counts what it would have needed.
struct ModuleList {
  std::vector<ListedModule> modules;
  std::vector<std::byte> bytes;
  std::size_t modules_needed = 0;
  std::size_t bytes_needed = 0;

  base::Range keep(std::span<const std::byte> more) {
    bytes_needed += more.size();
    if (bytes_needed <= bytes.capacity()) bytes.insert(bytes.end(), more.begin(), more.end());
    return {bytes_needed - more.size(), bytes_needed};
  }
  std::span<const std::byte> kept(base::Range offsets) const {
    return std::span(bytes).subspan(offsets.begin, offsets.size());
  }
  bool complete() const { return modules.size() == modules_needed && bytes.size() == bytes_needed; }
};

std::span<const std::byte> build_id_among(base::Range notes, std::size_t alignment) {
  while (notes.begin + sizeof(Elf64_Nhdr) <= notes.end) {
    Elf64_Nhdr note;
    std::memcpy(&note, notes.pointer(), sizeof note);
    const auto name = base::Range::sized(notes.begin + sizeof note, note.n_namesz);
    const auto value = base::Range::sized(base::align_up(name.end, alignment), note.n_descsz);
    if (value.end > notes.end) break;
    if (note.n_type == NT_GNU_BUILD_ID && name.size() == sizeof ELF_NOTE_GNU &&
        std::memcmp(name.pointer(), ELF_NOTE_GNU, name.size()) == 0) {
      return {value.pointer(), value.size()};
    }
    notes.begin = base::align_up(value.end, alignment);
  }
  return {};
}

int list_module(dl_phdr_info* loaded, std::size_t /*size*/, void* context) {
  ModuleList& list = *static_cast<ModuleList*>(context);
  ListedModule module{
      .range = {UINTPTR_MAX, 0},
      .bias = loaded->dlpi_addr,
      .name = list.keep(std::as_bytes(std::span(std::string_view(loaded->dlpi_name)))),
      .build_id = {}};
  for (const Elf64_Phdr& segment : std::span(loaded->dlpi_phdr, loaded->dlpi_phnum)) {
    const auto range = base::Range::sized(module.bias + segment.p_vaddr, segment.p_memsz);
    if (segment.p_type == PT_LOAD) {
      module.range = {std::min(module.range.begin, range.begin),
                      std::max(module.range.end, range.end)};
    } else if (segment.p_type == PT_NOTE && module.build_id.empty()) {
      module.build_id = list.keep(build_id_among(range, segment.p_align == 8 ? 8 : 4));
    }
  }
  if (++list.modules_needed <= list.modules.capacity()) list.modules.push_back(module);
  return 0;
}

ModuleList list_modules() {
  for (ModuleList list;;) {
    {
      // A fork waits for this lock, and so cannot leave the loader's held in the child by us.
      const base::Hold hold(base::LockId::startup);
      dl_iterate_phdr(list_module, &list);
    }
    if (list.complete()) return list;
    ModuleList larger;
    larger.modules.reserve(list.modules_needed);
    larger.bytes.reserve(list.bytes_needed);
    list = std::move(larger);
  }
}

// The loader names the program "", and a library as it was asked for, which may be relative.
std::string full_path(std::string name) {
  if (name.starts_with('/')) return name;
  std::array<char, PATH_MAX> path{};
  if (!name.empty()) return realpath(name.c_str(), path.data()) != nullptr ? path.data() : name;
  if (readlink("/proc/self/exe", path.data(), path.size() - 1) > 0) return path.data();
  const auto* started_as = reinterpret_cast<const char*>(base::pointer_to(getauxval(AT_EXECFN)));
  return started_as != nullptr ? started_as : name;
}

}  // namespace

std::vector<Module> loaded_modules() {
  const ModuleList list = list_modules();
  std::vector<Module> modules;
  modules.reserve(list.modules.size());
  for (const ListedModule& listed : list.modules) {
    const std::span<const std::byte> name = list.kept(listed.name);
    modules.push_back({.path = full_path({reinterpret_cast<const char*>(name.data()), name.size()}),
                       .build_id = build_id_text(list.kept(listed.build_id)),
                       .range = listed.range,
                       .bias = listed.bias});
  }
  return modules;
}

}  // namespace pageledger::stacktrace

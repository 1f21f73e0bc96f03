// Each unit that holds a lookup is walked once, for all of its lookups. libdw's own search by
// address walks the unit for each, and needs .debug_aranges, which Clang does not write.
#include "stacktrace/posix/dwarf_lines.h"

#include <dwarf.h>

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <vector>

#include "base/remembered.h"
#include "stacktrace/posix/elfutils.h"

namespace pageledger::stacktrace {
namespace {

const char* text_attribute(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  return elfutils().dwarf_formstring(elfutils().dwarf_attr_integrate(&die, name, &attribute));
}

std::optional<Dwarf_Word> number_attribute(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (elfutils().dwarf_formudata(elfutils().dwarf_attr_integrate(&die, name, &attribute), &value) !=
      0) {
    return std::nullopt;
  }
  return value;
}

const char* name_attribute(Dwarf_Die& function) {
  for (const unsigned kind : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
    if (const char* name = text_attribute(function, kind)) return name;
  }
  return "";
}

// While it works, each symbol's lines are outermost first.
class LineFinder {
 public:
  LineFinder(std::uintptr_t bias, std::span<const Lookup> lookups)
      : bias_(bias), lookups_(lookups), states_(lookups.size(), State::waiting) {}

  // With split DWARF, the entries are in another unit than the ranges and the line table.
  void search(Dwarf_Die unit, Dwarf_Die entries) {
    std::vector<std::size_t> inside;
    for_each_lookup(unit, State::waiting, [&](std::size_t index, std::uintptr_t) {
      states_[index] = State::in_unit;
      inside.push_back(index);
    });
    if (inside.empty()) return;
    paths_.clear();
    directory_ = text_attribute(unit, DW_AT_comp_dir);
    if (lib_.dwarf_getsrcfiles(&unit, &files_, nullptr) != 0) files_ = nullptr;
    visit_children(entries, 0);
    for (const std::size_t index : inside) {
      finish(unit, lookups_[index]);
      states_[index] = State::done;
    }
  }

 private:
  // Identical functions that the linker has folded are described once for each copy. The first
  // description has the lookup to itself.
  enum class State : std::uint8_t { waiting, in_unit, in_function, done };

  template <class Visit>
  void for_each_lookup(Dwarf_Die& die, State state, Visit visit) {
    Dwarf_Addr base = 0;
    Dwarf_Addr begin = 0;
    Dwarf_Addr end = 0;
    for (std::ptrdiff_t at = 0; (at = lib_.dwarf_ranges(&die, at, &base, &begin, &end)) > 0;) {
      if (begin == 0) continue;  // code that the linker dropped
      auto lookup =
          std::partition_point(lookups_.begin(), lookups_.end(),
                               [&](const Lookup& other) { return other.address - bias_ < begin; });
      for (; lookup != lookups_.end() && lookup->address - bias_ < end; ++lookup) {
        const auto index = static_cast<std::size_t>(lookup - lookups_.begin());
        if (states_[index] == state) visit(index, begin);
      }
    }
  }

  void visit_children(Dwarf_Die& parent, int depth) {
    constexpr int max_nesting = 256;
    Dwarf_Die die;
    if (depth == max_nesting || lib_.dwarf_child(&parent, &die) != 0) return;
    do {
      const int tag = lib_.dwarf_tag(&die);
      if (tag == DW_TAG_subprogram) {
        visit_function(die, depth);
      } else {
        if (tag == DW_TAG_inlined_subroutine) add_inlined_call(die);
        visit_children(die, depth + 1);
      }
    } while (lib_.dwarf_siblingof(&die, &die) == 0);
  }

  void visit_function(Dwarf_Die& function, int depth) {
    std::vector<std::size_t> inside;
    for_each_lookup(function, State::in_unit, [&](std::size_t index, std::uintptr_t begin) {
      states_[index] = State::in_function;
      inside.push_back(index);
      // The symbol table's name is the better one: GCC gives a static function no linkage name.
      if (Symbol& symbol = *lookups_[index].symbol; symbol.lines.empty()) {
        symbol.lines = {{.function = function_name(function), .file = {}}};
        symbol.offset = lookups_[index].address - bias_ - begin;
      }
    });
    // Even with no lookup of its own, it may hold a lambda or a local class that has one.
    visit_children(function, depth + 1);
    for (const std::size_t index : inside) states_[index] = State::done;
  }

  void add_inlined_call(Dwarf_Die& call) {
    for_each_lookup(call, State::in_function, [&](std::size_t index, std::uintptr_t) {
      std::vector<SourceLine>& lines = lookups_[index].symbol->lines;
      if (const auto file = number_attribute(call, DW_AT_call_file)) {
        lines.back().file = source_path(lib_.dwarf_filesrc(files_, *file, nullptr, nullptr));
      }
      lines.back().line =
          static_cast<std::uint32_t>(number_attribute(call, DW_AT_call_line).value_or(0));
      lines.push_back({.function = function_name(call), .file = {}});
    });
  }

  void finish(Dwarf_Die& unit, const Lookup& lookup) {
    std::vector<SourceLine>& lines = lookup.symbol->lines;
    Dwarf_Line* row = lib_.dwarf_getsrc_die(&unit, lookup.address - bias_);
    if (int number = 0; lib_.dwarf_lineno(row, &number) == 0) {
      if (lines.empty()) lines.emplace_back();
      lines.back().file = source_path(lib_.dwarf_linesrc(row, nullptr, nullptr));
      lines.back().line = static_cast<std::uint32_t>(number);
    }
    std::reverse(lines.begin(), lines.end());
  }

  Name function_name(Dwarf_Die& function) {
    const char* name = name_attribute(function);
    return base::remembered(functions_, name, [&] { return name; });
  }

  Name source_path(const char* name) {
    if (name == nullptr) return {};
    const bool whole = name[0] == '/' || directory_ == nullptr || directory_[0] != '/';
    return base::remembered(paths_, name,
                            [&] { return whole ? name : std::string(directory_) + '/' + name; });
  }

  const Elfutils& lib_ = elfutils();
  std::uintptr_t bias_;
  std::span<const Lookup> lookups_;
  std::vector<State> states_;
  const char* directory_ = nullptr;  // of the unit being searched
  Dwarf_Files* files_ = nullptr;     // the same
  // By libdw's own text, which stays where it is.
  std::unordered_map<const char*, Name> functions_;
  std::unordered_map<const char*, Name> paths_;  // of the unit being searched
};

}  // namespace

bool add_dwarf_lines(const ElfFile& file, std::uintptr_t bias, std::span<const Lookup> lookups) {
  const Elfutils& lib = elfutils();
  const std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf(
      lib.dwarf_begin_elf(file.elf(), DWARF_C_READ, nullptr), lib.dwarf_end);
  LineFinder finder(bias, lookups);
  bool has_units = false;
  Dwarf_CU* unit = nullptr;
  std::uint8_t type = 0;
  Dwarf_Die die;
  Dwarf_Die split;
  while (lib.dwarf_get_units(dwarf.get(), unit, &unit, nullptr, &type, &die, &split) == 0) {
    has_units = true;
    finder.search(die, type == DW_UT_skeleton && split.addr != nullptr ? split : die);
  }
  return has_units;
}

}  // namespace pageledger::stacktrace

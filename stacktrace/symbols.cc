#include "stacktrace/symbols.h"

#include <algorithm>
#include <cstdlib>
#include <memory>

#if __has_include(<cxxabi.h>)
#include <cxxabi.h>
#endif

#include "base/lock.h"
#include "base/remembered.h"
#include "stacktrace/module_symbols.h"
#include "stacktrace/runtime_frame.h"

namespace pageledger::stacktrace {
namespace {

// MSVC has no such header, and DbgHelp undecorates its names.
Name demangled(const Name& name) {
#if __has_include(<cxxabi.h>)
  int status = 0;
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(std::string(name.view()).c_str(), nullptr, nullptr, &status), std::free);
  if (text != nullptr) return text.get();
#endif
  return name;
}

void demangle_all(std::span<const Lookup> lookups) {
  ByName<Name> known;
  for (const Lookup& lookup : lookups) {
    for (SourceLine& line : lookup.symbol->lines) {
      // A C function named `f` would otherwise become "float".
      if (!line.function.view().starts_with("_Z")) continue;
      line.function =
          base::remembered(known, line.function, [&] { return demangled(line.function); });
    }
  }
}

}  // namespace

std::vector<Symbol> symbolize(std::span<const Frame> frames, std::span<const Module> modules) {
  base::check_no_lock_held();
  std::vector<Symbol> symbols(frames.size());
  std::vector<Lookup> lookups;
  for (std::size_t i = 0; i < frames.size(); ++i) {
    if (const std::optional<RuntimeFrame> named = runtime_frame_of(frames[i])) {
      symbols[i].from_runtime = true;
      symbols[i].lines = {{std::string(named->function), std::string(named->file), named->line}};
    } else {
      // A return address may already belong to the next line, or the next function.
      lookups.push_back({frames[i] - 1, &symbols[i]});
    }
  }
  std::sort(lookups.begin(), lookups.end(),
            [](const Lookup& left, const Lookup& right) { return left.address < right.address; });

  const auto first_from = [&](std::uintptr_t address) {
    return std::partition_point(lookups.begin(), lookups.end(),
                                [&](const Lookup& lookup) { return lookup.address < address; });
  };
  for (std::uint32_t index = 0; index < modules.size(); ++index) {
    const Module& module = modules[index];
    if (module.range.empty()) continue;
    const std::span<const Lookup> inside(first_from(module.range.begin),
                                         first_from(module.range.end));
    if (inside.empty()) continue;
    look_up_in_module(module, inside);
    for (const Lookup& lookup : inside) {
      lookup.symbol->module = index;
      if (!lookup.symbol->lines.empty()) ++lookup.symbol->offset;
    }
  }
  demangle_all(lookups);
  return symbols;
}

}  // namespace pageledger::stacktrace

// Names, files and lines for frames. All of this allocates, and is for reports only.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/range.h"
#include "stacktrace/depot.h"
#include "stacktrace/name.h"

namespace pageledger::stacktrace {

// The program, or a library that it has loaded.
struct Module {
  std::string path;         // UTF-8
  std::string build_id;     // lower-case hex; may be empty
  base::Range range;        // from its first mapped byte to its last
  std::uintptr_t bias = 0;  // its addresses in memory, less those in its file
};

// The main program comes first. Cheap: it opens no file. Hold no lock.
std::vector<Module> loaded_modules();

struct SourceLine {
  Name function;  // demangled; empty if unknown
  Name file;      // empty if unknown
  std::uint32_t line = 0;
};

struct Symbol {
  std::optional<std::uint32_t> module;  // an index into the modules
  std::uint64_t offset = 0;             // from the start of the outermost function
  std::vector<SourceLine> lines;        // inlined functions first; empty if nothing is known
  bool from_runtime = false;            // a frame of the runtime's own walker, not an address
};

// A Symbol for each frame. It reads the modules' files, so they need not be loaded any more.
std::vector<Symbol> symbolize(std::span<const Frame> frames, std::span<const Module> modules);

}  // namespace pageledger::stacktrace

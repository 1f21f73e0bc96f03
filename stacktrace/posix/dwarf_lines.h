// Files, lines and inlined functions from DWARF.
#pragma once

#include <span>

#include "stacktrace/module_symbols.h"
#include "stacktrace/posix/elf_file.h"

namespace pageledger::stacktrace {

// Completes what the symbol tables gave. Says whether the file has any DWARF.
bool add_dwarf_lines(const ElfFile& file, std::uintptr_t bias, std::span<const Lookup> lookups);

}  // namespace pageledger::stacktrace

// A module's file, or the file that holds its debugging information.
#pragma once

#include <libelf.h>

#include <memory>
#include <span>
#include <string>

#include "stacktrace/module_symbols.h"

namespace pageledger::stacktrace {

class ElfFile {
 public:
  // Null unless it is an ELF file with that build id, so that a module that was replaced on disk
  // gives no names instead of wrong ones.
  static std::unique_ptr<ElfFile> open(const std::string& path, const std::string& build_id);

  explicit ElfFile(int descriptor) noexcept;
  ~ElfFile();
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;

  Elf* elf() const noexcept { return elf_; }

  // Gives each lookup that has no line yet one with the name of its function in the symbol tables.
  void name_functions(std::uintptr_t bias, std::span<const Lookup> lookups) const;

 private:
  std::string build_id() const;

  int descriptor_;
  Elf* elf_;
};

}  // namespace pageledger::stacktrace

#include <windows.h>

#include <bit>

#include "base/check.h"
#include "tests/stacktrace/support.h"

namespace pageledger::stacktrace {

Specimen::Specimen(const std::string& name)
    : library_(LoadLibraryA(path_of(name).c_str())),
      run_(std::bit_cast<SpecimenRun*>(
          GetProcAddress(static_cast<HMODULE>(library_), "specimen_run"))) {
  if (run_ == nullptr) base::fatal("cannot load " + path_of(name));
}

Specimen::~Specimen() { FreeLibrary(static_cast<HMODULE>(library_)); }

}  // namespace pageledger::stacktrace

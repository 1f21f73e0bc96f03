#include <dlfcn.h>

#include "base/check.h"
#include "tests/stacktrace/support.h"

namespace pageledger::stacktrace {

Specimen::Specimen(const std::string& name)
    : library_(dlopen(path_of(name).c_str(), RTLD_NOW)),
      run_(reinterpret_cast<SpecimenRun*>(dlsym(library_, "specimen_run"))) {
  if (run_ == nullptr) base::fatal("cannot load " + path_of(name));
}

Specimen::~Specimen() { dlclose(library_); }

}  // namespace pageledger::stacktrace

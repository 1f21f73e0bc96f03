#include "pageledger/os/configure.h"

#include "base/system.h"
#include "nmt/options/apply.h"
#include "nmt/startup.h"

namespace pageledger::os {

Status configure(std::string_view options) noexcept {
  const base::KeepLastError keep;
  nmt::ensure_started();
  return nmt::options::apply_all(options, nmt::options::Source::program);
}

}  // namespace pageledger::os

// Answers the nmt command's requests.
#pragma once

#include <optional>

#include "os/control/message.h"
#include "pageledger/nmt/snapshot.h"

namespace pageledger::os::control {

class Responder {
 public:
  Message answer(const Message& request);

 private:
  std::optional<nmt::Snapshot> baseline_;
};

}  // namespace pageledger::os::control

#include "pageledger/os/access.h"
#include "pageledger/os/result.h"

namespace pageledger::os {

const char* name(Errc code) noexcept {
  switch (code) {
    case Errc::invalid_argument:
      return "invalid_argument";
    case Errc::not_reserved:
      return "not_reserved";
    case Errc::not_committed:
      return "not_committed";
    case Errc::address_taken:
      return "address_taken";
    case Errc::out_of_memory:
      return "out_of_memory";
    case Errc::limit_exceeded:
      return "limit_exceeded";
    case Errc::denied:
      return "denied";
    case Errc::unsupported:
      return "unsupported";
    case Errc::io:
      return "io";
  }
  return "unknown";
}

const char* name(Access access) noexcept {
  switch (access) {
    case Access::none:
      return "none";
    case Access::read:
      return "read";
    case Access::read_write:
      return "read_write";
    case Access::read_execute:
      return "read_execute";
    case Access::read_write_execute:
      return "read_write_execute";
  }
  return "unknown";
}

}  // namespace pageledger::os

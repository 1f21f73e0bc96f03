// What is wrong with a file, in the same words on every system.
#pragma once

#include "pageledger/os/result.h"

namespace pageledger::os {

inline constexpr Error file_is_directory{Errc::invalid_argument, 0, "the file is a directory"};
inline constexpr Error file_not_regular{Errc::invalid_argument, 0,
                                        "the file is a pipe or a device, not a regular file"};

constexpr Error missing_file(int native) noexcept {
  return {Errc::io, native, "the file does not exist"};
}
constexpr Error file_denied(int native) noexcept {
  return {Errc::denied, native,
          "the file's permissions, or another user of it, forbid that access"};
}
constexpr Error handle_not_open(int native) noexcept {
  return {Errc::invalid_argument, native, "the handle is not an open file"};
}
constexpr Error flush_failed(int native) noexcept {
  return {Errc::io, native, "the view's changes could not be written to its file"};
}

}  // namespace pageledger::os

// stdout and stderr.
#pragma once

#include <string>
#include <string_view>

namespace pageledger::tool {

// Fails if the bytes cannot be written.
void print(std::string_view bytes);

// Text that came from another process or from the command line, with nothing left in it that could
// drive a terminal. Each line ends with a line break.
std::string safe_lines(std::string_view text);

// "nmt: <text>" on stderr.
void tell(std::string_view text);

}  // namespace pageledger::tool

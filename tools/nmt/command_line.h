// The nmt command.
#pragma once

#include <string>
#include <vector>

namespace pageledger::tool {

// `words` are the arguments after the program's name, as UTF-8 on Windows. Gives the exit code.
int run_command(std::vector<std::string> words);

}  // namespace pageledger::tool

// jcmd's spelling: nmt PID VM.native_memory summary.diff scale=MB
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace pageledger::tool {

// The same request in the command's own spelling; nothing if `words` are not in jcmd's.
std::optional<std::vector<std::string>> translate_jcmd(const std::vector<std::string>& words);

}  // namespace pageledger::tool

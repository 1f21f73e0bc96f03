#pragma once

#include <string>
#include <string_view>

namespace pageledger::nmt {

std::string gzip(std::string_view bytes);

}  // namespace pageledger::nmt

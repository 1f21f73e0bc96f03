// Turns text into a JSON document, within the bounds that a saved snapshot has.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "nmt/report/rapid_json.h"

namespace pageledger::nmt {

// What is wrong with the input, and where; nothing if all is well.
using InputFault = std::optional<std::string>;

InputFault parse_json(std::string_view text, rapid::Document& document);

}  // namespace pageledger::nmt

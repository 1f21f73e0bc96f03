// The text that describes an address. Nothing here allocates or waits.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "nmt/pages/regions.h"
#include "stacktrace/depot.h"

namespace pageledger::os {

inline constexpr std::string_view frame_indent = "    ";

struct DescriptionWriter {
  absl::FunctionRef<void(std::string_view)> text;
  absl::FunctionRef<void(stacktrace::StackId)> stack;  // never StackId::none
};

// `pages` is nothing if the region map could not be read.
void compose_description(std::uintptr_t address, const std::optional<nmt::AddressFacts>& pages,
                         DescriptionWriter write);

}  // namespace pageledger::os

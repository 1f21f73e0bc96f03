// Paths, from their C form.
#pragma once

#include <filesystem>

#include "base/compiler.h"
#include "pageledger/capi/basics.h"

namespace pageledger::capi {

PAGELEDGER_NOINLINE pageledger_status read_path(const char* text,
                                                std::filesystem::path& path) noexcept;

}  // namespace pageledger::capi

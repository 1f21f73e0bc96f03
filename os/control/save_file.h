// Writes a report's file.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <system_error>

#include "pageledger/nmt/report.h"

namespace pageledger::os::control {

// A name is UTF-8 on Windows, and any bytes elsewhere.
std::filesystem::path path_named(std::string_view name);
std::string name_of(const std::filesystem::path& path);

// Hands a file's bytes to `write`, in order. It may throw.
using Contents = std::function<void(const nmt::ReportSink& write)>;

// By way of a temporary file and a rename, so that no reader sees half of it and a failure leaves
// the old one whole. A link, a device or a pipe is written through instead of being replaced.
std::error_code save_file(const std::filesystem::path& file, const Contents& contents);

}  // namespace pageledger::os::control

// What modules and symbols both need of a Windows image.
#pragma once

#include <string>
#include <string_view>

#include "base/range.h"

namespace pageledger::stacktrace {

// These take the address at which an image is mapped.
base::Range image_range(std::uintptr_t image);
// The GUID and age that tie it to its PDB, as symbol servers spell them. May be empty.
std::string image_build_id(std::uintptr_t image);

std::string to_utf8(std::wstring_view text);
std::wstring to_utf16(std::string_view text);

}  // namespace pageledger::stacktrace

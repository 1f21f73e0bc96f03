#include "capi/structs.h"

#include <algorithm>
#include <cstring>

#include "capi/status.h"

namespace pageledger::capi {
namespace {

// No release will come near it, so a larger value was never set.
constexpr std::size_t largest_struct = 4096;

std::size_t size_of(const void* theirs) noexcept {
  return *static_cast<const std::size_t*>(theirs);
}

pageledger_status check_struct_size(std::size_t size) noexcept {
  if (size != 0 && size <= largest_struct && size % sizeof size == 0) return success;
  return refusal(PAGELEDGER_INVALID_ARGUMENT, "struct_size is not set to the size of its struct");
}

}  // namespace

pageledger_status check_result(const void* theirs) noexcept {
  return theirs == nullptr ? null_result : check_struct_size(size_of(theirs));
}

pageledger_status read_struct(const void* theirs, void* ours, std::size_t our_size) noexcept {
  std::memset(ours, 0, our_size);
  if (theirs == nullptr) return success;
  const std::size_t size = size_of(theirs);
  if (const auto checked = check_struct_size(size); checked.code) return checked;
  const auto* bytes = static_cast<const unsigned char*>(theirs);
  const std::size_t known = std::min(size, our_size);
  if (std::any_of(bytes + known, bytes + size, [](unsigned char byte) { return byte != 0; })) {
    return refusal(PAGELEDGER_UNSUPPORTED,
                   "the struct sets a field that this release of the library does not know");
  }
  std::memcpy(ours, theirs, known);
  return success;
}

pageledger_status write_struct(const void* ours, std::size_t our_size, void* theirs) noexcept {
  if (const auto checked = check_result(theirs); checked.code) return checked;
  const std::size_t size = size_of(theirs);
  std::memset(theirs, 0, size);
  std::memcpy(theirs, ours, std::min(size, our_size));
  std::memcpy(theirs, &size, sizeof size);
  return success;
}

}  // namespace pageledger::capi

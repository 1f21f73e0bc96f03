#include "capi/wrapper.h"
#include "pageledger/nmt/regions.h"
#include "pageledger/os/inspect.h"

namespace {

pageledger_status write_region(const std::optional<nmt::Region>& region,
                               pageledger_region* result) noexcept {
  if (const auto checked = capi::check_result(result); checked.code) return checked;
  if (!region) return capi::refusal(PAGELEDGER_NOT_RESERVED, "no region is tracked there");
  return capi::write_struct(
      {sizeof *result, region->base, region->size, region->committed, capi::to_c(region->tag), 0},
      result);
}

}  // namespace

pageledger_status pageledger_tag_usage(pageledger_tag tag, pageledger_usage* result) {
  return capi::write_struct(capi::to_c(nmt::usage(capi::from_c(tag))), result);
}

pageledger_status pageledger_total_usage(pageledger_usage* result) {
  return capi::write_struct(capi::to_c(nmt::total()), result);
}

pageledger_status pageledger_find_region(const void* address, pageledger_region* result) {
  return write_region(nmt::find_region(address), result);
}

pageledger_status pageledger_next_region(uintptr_t from, pageledger_region* result) {
  return write_region(nmt::next_region(from), result);
}

pageledger_status pageledger_next_committed_piece(const pageledger_region* region, uintptr_t from,
                                                  pageledger_committed_piece* result) {
  if (region == nullptr) return capi::refusal(PAGELEDGER_INVALID_ARGUMENT, "the region is null");
  pageledger_region given;
  if (const auto read = capi::read_struct(region, given); read.code) return read;
  if (const auto checked = capi::check_result(result); checked.code) return checked;
  const std::optional<nmt::CommittedPiece> piece = nmt::next_committed_piece(
      {given.base, given.size, given.committed, capi::from_c(given.tag)}, from);
  if (!piece) return capi::refusal(PAGELEDGER_NOT_COMMITTED, "the region has no further piece");
  return capi::write_struct(
      {sizeof *result, piece->base, piece->size, static_cast<pageledger_access>(piece->access), 0},
      result);
}

size_t pageledger_describe_into(const void* address, char* buffer, size_t size) {
  return os::describe(address, buffer, size);
}

pageledger_status pageledger_write_description(int descriptor, const void* address) {
  return capi::status_of(os::write_description(descriptor, address));
}

pageledger_status pageledger_write_summary(int descriptor) {
  return capi::status_of(os::write_summary(descriptor));
}

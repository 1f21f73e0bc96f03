#include "pageledger/nmt/records.h"

#include "capi/wrapper.h"

PAGELEDGER_WRAPPER void pageledger_record_reserve(const void* address, size_t size,
                                                  pageledger_tag tag) {
  nmt::record_reserve(address, size, capi::from_c(tag));
}

PAGELEDGER_WRAPPER void pageledger_record_commit(const void* address, size_t size) {
  nmt::record_commit(address, size);
}

void pageledger_record_uncommit(const void* address, size_t size) {
  nmt::record_uncommit(address, size);
}

void pageledger_record_release(const void* address, size_t size) {
  nmt::record_release(address, size);
}

PAGELEDGER_WRAPPER void pageledger_record_view(const void* address, size_t size,
                                               pageledger_tag tag) {
  nmt::record_view(address, size, capi::from_c(tag));
}

PAGELEDGER_WRAPPER pageledger_backing pageledger_record_backing(const char* name, uint64_t size,
                                                                pageledger_tag tag) {
  return {static_cast<uint64_t>(nmt::record_backing(capi::text_of(name), size, capi::from_c(tag)))};
}

PAGELEDGER_WRAPPER void pageledger_record_backing_commit(pageledger_backing backing,
                                                         uint64_t offset, uint64_t size) {
  nmt::record_backing_commit(nmt::Backing{backing.id}, offset, size);
}

void pageledger_record_backing_uncommit(pageledger_backing backing, uint64_t offset,
                                        uint64_t size) {
  nmt::record_backing_uncommit(nmt::Backing{backing.id}, offset, size);
}

void pageledger_record_backing_close(pageledger_backing backing) {
  nmt::record_backing_close(nmt::Backing{backing.id});
}

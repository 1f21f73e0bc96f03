#include "capi/wrapper.h"
#include "pageledger/nmt/current_tag.h"
#include "pageledger/nmt/level.h"
#include "pageledger/os/configure.h"
#include "pageledger/os/listen.h"

const char* pageledger_version() { return PAGELEDGER_VERSION_TEXT; }

const char* pageledger_code_name(pageledger_code code) {
  return code == PAGELEDGER_OK ? "ok" : os::name(static_cast<os::Errc>(code));
}

pageledger_tag pageledger_tag_named(const char* name) {
  return capi::to_c(nmt::tag(capi::text_of(name)));
}

const char* pageledger_tag_name(pageledger_tag tag) { return capi::from_c(tag).name().data(); }

pageledger_tag pageledger_current_tag() { return capi::to_c(nmt::current_tag()); }

pageledger_tag pageledger_set_current_tag(pageledger_tag tag) {
  return capi::to_c(nmt::set_current_tag(capi::from_c(tag)));
}

pageledger_status pageledger_configure(const char* options) {
  return capi::status_of(os::configure(capi::text_of(options)));
}

pageledger_level pageledger_get_level() { return static_cast<pageledger_level>(nmt::level()); }

pageledger_status pageledger_listen() { return capi::status_of(os::listen()); }

void pageledger_stop_listening() { os::stop_listening(); }

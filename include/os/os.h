// Every memory call of a runtime, on Linux and Windows, recorded under a tag.
#pragma once

#include "../nmt/nmt.h"
#include "pageledger/os/access.h"
#include "pageledger/os/configure.h"
#include "pageledger/os/result.h"

#ifndef PAGELEDGER_NO_SHORT_NAMES  // for hosts with an os or nmt of their own
namespace os = pageledger::os;
#endif

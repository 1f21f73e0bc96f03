// What every file of wrappers needs.
#pragma once

#include "capi/status.h"
#include "capi/structs.h"
#include "capi/values.h"
#include "pageledger.h"
#include "stacktrace/wrappers.h"

namespace capi = pageledger::capi;
namespace nmt = pageledger::nmt;
namespace os = pageledger::os;

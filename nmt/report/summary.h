// The summary text, with which the detail text begins too.
#pragma once

#include "nmt/report/scale.h"
#include "nmt/report/text.h"
#include "nmt/snapshot_data.h"

namespace pageledger::nmt {

// With `before`, as a diff.
void write_summary(Text& out, const SnapshotData& now, const SnapshotData* before, Scale scale);

// RSS and its parts, on indented lines. Outside a diff, `before` is `now`.
void write_rss(Text& out, const ProcessMemory& now, const ProcessMemory& before, Scale scale);

// "resident=16MB", and the swapped bytes if there are any.
void write_residency(Text& out, const Residency& now, const Residency& before, Scale scale);

}  // namespace pageledger::nmt

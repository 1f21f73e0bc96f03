// The subcommands. Each prints its result, or throws a Failure.
#pragma once

#include "tools/nmt/arguments.h"

namespace pageledger::tool {

void run_summary(const Arguments& arguments);
void run_detail(const Arguments& arguments);
void run_map(const Arguments& arguments);
void run_diff(const Arguments& arguments);
void run_statistics(const Arguments& arguments);

void run_list(const Arguments& arguments);
void run_baseline(const Arguments& arguments);
void run_audit(const Arguments& arguments);
void run_find(const Arguments& arguments);
void run_set(const Arguments& arguments);

inline constexpr const char* export_formats =
    "summary, detail, json, openmetrics, pprof, folded, html or map";
void run_export(const Arguments& arguments);
void run_record(const Arguments& arguments);

void run_top(const Arguments& arguments);

}  // namespace pageledger::tool

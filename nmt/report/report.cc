#include "pageledger/nmt/report.h"

#include "nmt/report/summary.h"

namespace pageledger::nmt {

std::string report(const Snapshot& snapshot, Format /*format*/, const ReportOptions& options) {
  Text out;
  write_summary(out, SnapshotAccess::data(snapshot), nullptr, Scale(options.scale));
  return out.take();
}

std::string report_diff(const Snapshot& before, const Snapshot& after, DiffFormat /*format*/,
                        const ReportOptions& options) {
  Text out;
  write_summary(out, SnapshotAccess::data(after), &SnapshotAccess::data(before),
                Scale(options.scale));
  return out.take();
}

}  // namespace pageledger::nmt

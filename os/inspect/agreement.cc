#include "os/inspect/agreement.h"

#include "nmt/report/text.h"
#include "os/inspect/page_words.h"

namespace pageledger::os {
namespace {

bool is_our_mapping(nmt::Attributes tracked) noexcept {
  return tracked.made_by_os() || tracked.state() == nmt::State::retained;
}

bool markers_agree(nmt::Attributes tracked, const KernelRun& kernel) noexcept {
  const bool wanted = tracked.guard() == nmt::GuardKind::marker;
  return kernel.marked.value_or(wanted) == wanted;
}

bool state_agrees(nmt::Attributes tracked, const KernelRun& kernel) noexcept {
  // Uncommitted shared memory on Windows has only the access that its view began with.
  if (tracked.state() == nmt::State::mapped && !kernel.committed.has_value() &&
      kernel.access != Access::none) {
    return true;
  }
  const bool committed = tracked.state() >= nmt::State::committed;
  return kernel.committed.value_or(committed) == committed &&
         kernel.access == (committed ? tracked.kernel_access() : Access::none);
}

void write_kernel_words(nmt::Text& out, nmt::Attributes tracked, const KernelRun& kernel) {
  if (!kernel.mapped) {
    out << "not mapped";
    return;
  }
  if (kernel.committed == false) {
    out << "reserved";
  } else if (kernel.access == Access::none) {
    out << (kernel.committed.has_value() ? "committed none" : "inaccessible");
  } else {
    out << name(kernel.access);
  }
  if (!markers_agree(tracked, kernel)) out << (*kernel.marked ? " (guard)" : " (no guard)");
}

}  // namespace

bool is_ours(nmt::Attributes tracked) noexcept {
  return is_our_mapping(tracked) || tracked.guard() == nmt::GuardKind::protection ||
         tracked.guard() == nmt::GuardKind::marker;
}

// A thread's stack is the system's, which maps the main thread's only as it grows.
bool is_audited(nmt::Attributes tracked) noexcept {
  return is_ours(tracked) || tracked.owner() == nmt::Owner::record;
}

bool agrees(nmt::Attributes tracked, const KernelRun& kernel) noexcept {
  if (!kernel.mapped) return false;
  // A record's owner sets its access without telling, and commits in one step and records in
  // another.
  if (!is_ours(tracked)) return true;
  if (!markers_agree(tracked, kernel)) return false;
  if (is_our_mapping(tracked)) return state_agrees(tracked, kernel);
  return tracked.guard() == nmt::GuardKind::marker || kernel.access == Access::none;
}

std::string disagreement_text(nmt::Attributes tracked, const KernelRun& kernel) {
  nmt::Text out;
  if (tracked.counted()) out << nmt::escaped(tracked.tag().name(), nmt::tag_escaping) << ": ";
  out << state_words(tracked) << " in the tracker, but ";
  write_kernel_words(out, tracked, kernel);
  out << " in the kernel";
  return out.take();
}

}  // namespace pageledger::os

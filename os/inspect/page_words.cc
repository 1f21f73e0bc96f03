#include "os/inspect/page_words.h"

namespace pageledger::os {

base::FixedText<80> state_words(nmt::Attributes attributes) noexcept {
  base::FixedText<80> words;
  switch (attributes.state()) {
    case nmt::State::released:
      words << "untracked";
      break;
    case nmt::State::retained:
      words << "released and retained";
      break;
    case nmt::State::reserved:
      words << (attributes.owner() == nmt::Owner::thread_stack ? "a thread's stack" : "reserved");
      break;
    case nmt::State::committed:
      words << "committed";
      break;
    case nmt::State::mapped:
      words << "mapped";
      break;
  }
  if (attributes.owner() == nmt::Owner::record) {
    words << " (recorded)";
  } else if (attributes.state() >= nmt::State::committed) {
    words << ' ' << name(attributes.access());
  }
  if (attributes.large_page_class() != 0) words << " (large pages)";
  if (attributes.guard() != nmt::GuardKind::none) words << " (guard)";
  return words;
}

}  // namespace pageledger::os

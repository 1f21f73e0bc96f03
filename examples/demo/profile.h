// A short table of the sampled profile.
#pragma once

#include <pageledger/nmt/tag.h>

namespace demo {

// Prints the stacks that hold most of the tag's live bytes.
void show_profile(pageledger::nmt::Tag tag);

}  // namespace demo

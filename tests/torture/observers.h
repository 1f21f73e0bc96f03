// Those who look at the tracker, and steer it, while the workers are busy. A wrong answer throws.
#pragma once

#include "pageledger/nmt/snapshot.h"
#include "tests/support/random.h"

namespace pageledger::torture {

// What holds however busy other threads are.
void check_snapshot(const nmt::Snapshot& snapshot);

// One call each: from inside the process, and through its control endpoint as the nmt command does.
// At the limit on mappings, a list of them all takes longer to send than a round lasts.
void observe_directly(test::Random& random);
void observe_as_client(test::Random& random, bool may_list_mappings);

}  // namespace pageledger::torture

// A process with many regions and call sites.
#pragma once

#include <cstddef>

namespace bench {

// Adds regions and heap blocks until there are `count` of each. Each block has a stack of its own.
// They stay, since call sites do; so does the level `detail`.
void grow_crowd(std::size_t count);

}  // namespace bench

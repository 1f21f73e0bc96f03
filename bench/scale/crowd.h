// A process with many regions and call sites.
#pragma once

#include <cstddef>

namespace bench {

// Adds regions and heap blocks, each pair with a stack of its own, until there are `count` of each.
// They stay, since call sites do; so does the level `detail`.
void grow_crowd(std::size_t count);

}  // namespace bench

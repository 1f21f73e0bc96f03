// Does a piece of work once for each key.
#pragma once

namespace pageledger::base {

// What `make` gave when `known` was first asked for the key.
template <class Map, class Make>
const typename Map::mapped_type& remembered(Map& known, const typename Map::key_type& key,
                                            Make make) {
  const auto found = known.find(key);
  return found != known.end() ? found->second : known.emplace(key, make()).first->second;
}

}  // namespace pageledger::base

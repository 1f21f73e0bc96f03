// The one HotSpot of this process.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <string>
#include <string_view>

#include "peers/hotspot.h"
#include "peers/turns.h"

namespace bench {

// Such a contender's name ends in its tracking level.
inline constexpr std::string_view hotspot_prefix = "hotspot-";

inline const peer::HotSpot& start_hotspot(const std::string& contender) {
  const char* libjvm = std::getenv("LIBJVM");
  if (libjvm == nullptr || access(libjvm, R_OK) != 0) leave_as_missing();
  static const peer::HotSpot jvm(libjvm, contender.substr(hotspot_prefix.size()));
  return jvm;
}

}  // namespace bench

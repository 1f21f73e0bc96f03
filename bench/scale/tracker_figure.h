// The tracker's figures about itself, which only the reports give.
#pragma once

#include <string>
#include <string_view>

#include "require.h"

namespace bench {

// The number that follows `label` in the summary report, in which sizes are bytes.
inline double tracker_figure(std::string_view label) {
  const std::string summary = nmt::report(nmt::snapshot(), nmt::Format::summary, {.scale = 1});
  const std::size_t found = summary.rfind(label);
  return found == std::string::npos ? 0 : std::stod(summary.substr(found + label.size()));
}

}  // namespace bench

#include "nmt/report/scale.h"

#include <algorithm>

namespace pageledger::nmt {

Scale::Scale(std::uint64_t bytes) noexcept {
  for (const std::string_view suffix : {"KB", "MB", "GB"}) {
    if (bytes < unit_ * 1024) break;
    unit_ *= 1024;
    suffix_ = suffix;
  }
}

std::uint64_t Scale::rounded(std::uint64_t bytes) const noexcept {
  return bytes / unit_ + (bytes % unit_ * 2 >= unit_ ? 1 : 0);
}

bool Scale::shows(Figure bytes) const noexcept {
  return rounded(std::max(bytes.now, bytes.before)) != 0;
}

Scale::Written Scale::operator()(Figure bytes) const noexcept {
  Written text;
  text << rounded(bytes.now) << suffix_;
  if (const std::uint64_t change = rounded(bytes.change()); change != 0) {
    text << (bytes.now > bytes.before ? " +" : " -") << change << suffix_;
  }
  return text;
}

Scale::Written Scale::count(Figure count) noexcept {
  Written text;
  text << '#' << Scale(1)(count).view();
  return text;
}

}  // namespace pageledger::nmt

#include "profile.h"

#include <nmt/nmt.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <map>
#include <span>
#include <sstream>
#include <string>
#include <vector>

namespace demo {
namespace {

constexpr std::size_t rows_shown = 4;
constexpr std::size_t frames_shown = 4;

// The folded format has a line "tag;outer;inner bytes" for each call site.
std::map<std::string, std::uint64_t> bytes_by_stack(nmt::Tag tag) {
  const std::string start = std::string(tag.name()) + ";";
  std::istringstream folded(nmt::report(nmt::snapshot(), nmt::Format::folded));
  std::map<std::string, std::uint64_t> stacks;
  for (std::string line; std::getline(folded, line);) {
    if (!line.starts_with(start)) continue;
    const std::size_t space = line.rfind(' ');
    stacks[line.substr(start.size(), space - start.size())] += std::stoull(line.substr(space));
  }
  return stacks;
}

std::string innermost_frames(const std::string& stack) {
  std::istringstream names(stack);
  std::vector<std::string> frames;
  for (std::string name; std::getline(names, name, ';');) frames.push_back(name);
  const std::size_t hidden = frames.size() - std::min(frames.size(), frames_shown);
  std::string text = hidden > 0 ? "..." : "";
  for (const std::string& name : std::span(frames).subspan(hidden)) {
    text.append(text.empty() ? "" : " > ").append(name);
  }
  return text;
}

}  // namespace

void show_profile(nmt::Tag tag) {
  std::map<std::string, std::uint64_t> stacks = bytes_by_stack(tag);
  for (std::size_t row = 0; row < rows_shown && !stacks.empty(); ++row) {
    const auto largest = std::max_element(stacks.begin(), stacks.end(),
                                          [](auto& a, auto& b) { return a.second < b.second; });
    std::printf("  %7" PRIu64 " KB  %s\n", largest->second / 1024,
                innermost_frames(largest->first).c_str());
    stacks.erase(largest);
  }
}

}  // namespace demo

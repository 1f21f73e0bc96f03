// Gives each distinct key a number, from 0 up.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace pageledger::nmt {

class Numbering {
 public:
  std::uint32_t operator()(std::string key) {
    const auto [entry, is_new] =
        numbers_.try_emplace(std::move(key), static_cast<std::uint32_t>(keys_.size()));
    if (is_new) keys_.emplace_back(entry->first);
    return entry->second;
  }

  // In the order of their numbers.
  const std::vector<std::string_view>& keys() const noexcept { return keys_; }

 private:
  std::unordered_map<std::string, std::uint32_t> numbers_;
  std::vector<std::string_view> keys_;
};

}  // namespace pageledger::nmt

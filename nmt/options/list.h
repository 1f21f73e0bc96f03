// Cuts a text into its options.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace pageledger::nmt::options {

inline constexpr std::size_t max_options_size = std::size_t{16} << 10;
inline constexpr const char* options_too_long = "the options are longer than 16 KiB";

class OptionList {
 public:
  explicit OptionList(std::string_view text) noexcept;

  // The next option that is not empty, without the spaces around it.
  std::optional<std::string_view> next() noexcept;

 private:
  std::string_view rest_;
};

}  // namespace pageledger::nmt::options

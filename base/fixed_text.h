// Text built without allocation, for messages from inside an allocator or a signal handler.
#pragma once

#include <array>
#include <charconv>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace pageledger::base {

// Written as 0x and `digits` hexadecimal digits, or more where the value needs them.
struct Hex {
  std::uint64_t value = 0;
  std::size_t digits = 1;
};

// Text from a user. Bytes that could forge a line or drive a terminal are written as \xNN.
struct Untrusted {
  std::string_view text;
};

// How many bytes at the start of `text` form one printable UTF-8 character; 0 if they do not.
std::size_t printable_character_size(std::string_view text) noexcept;

// Drops what does not fit.
template <std::size_t Capacity>
class FixedText {
 public:
  FixedText& operator<<(std::string_view text) noexcept {
    size_ += text.copy(bytes_.data() + size_, Capacity - size_);
    bytes_[size_] = '\0';
    return *this;
  }
  FixedText& operator<<(char letter) noexcept { return *this << std::string_view(&letter, 1); }
  FixedText& operator<<(std::integral auto number) noexcept { return append_number(number, 10, 1); }
  FixedText& operator<<(Hex hex) noexcept {
    return (*this << "0x").append_number(hex.value, 16, hex.digits);
  }
  FixedText& operator<<(Untrusted user) noexcept {
    while (!user.text.empty()) {
      const std::size_t printable = printable_character_size(user.text);
      if (printable == 0) {
        (*this << "\\x").append_number(static_cast<unsigned char>(user.text.front()), 16, 2);
      }
      *this << user.text.substr(0, printable);
      user.text.remove_prefix(printable == 0 ? 1 : printable);
    }
    return *this;
  }

  std::string_view view() const noexcept { return {bytes_.data(), size_}; }
  const char* c_str() const noexcept { return bytes_.data(); }

 private:
  FixedText& append_number(std::integral auto number, int radix, std::size_t width) noexcept {
    std::array<char, 24> digits{};
    const char* end =
        std::to_chars(digits.data(), digits.data() + digits.size(), number, radix).ptr;
    const auto count = static_cast<std::size_t>(end - digits.data());
    for (; width > count; --width) *this << '0';
    return *this << std::string_view(digits.data(), count);
  }

  std::array<char, Capacity + 1> bytes_{};
  std::size_t size_ = 0;
};

}  // namespace pageledger::base

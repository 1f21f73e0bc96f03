#include "nmt/options/size.h"

#include <gtest/gtest.h>

#include <utility>

namespace pageledger::nmt::options {
namespace {

TEST(Size, ReadsWhatPeopleType) {
  constexpr std::uint64_t mebibyte = 1 << 20;
  const std::initializer_list<std::pair<const char*, std::uint64_t>> cases = {
      {"0", 0},
      {"4096", 4096},
      {"010", 10},
      {"512B", 512},
      {"256k", 256 << 10},
      {"64m", 64 * mebibyte},
      {" 64 MB\r\n", 64 * mebibyte},
      {"64Mi", 64 * mebibyte},
      {"64MiB", 64 * mebibyte},
      {"1.5g", 1536 * mebibyte},
      {".5G", 512 * mebibyte},
      {"0.1k", 102},
      {"0.99999999999999999999999999k", 1023},
      {"2t", 2 * mebibyte * mebibyte},
      {"16383.99999999999999999999p", UINT64_MAX},
      {"18446744073709551615", UINT64_MAX},
  };
  for (const auto& [text, bytes] : cases) {
    const auto size = parse_size(text);
    ASSERT_TRUE(size) << text << ": " << size.error().what;
    EXPECT_EQ(*size, bytes) << text;
  }
}

TEST(Size, RefusesWhatDoesNotFit) {
  for (const char* text :
       {"18446744073709551616", "16384p", "17179869184g", "99999999999999999999999k"}) {
    const auto size = parse_size(text);
    ASSERT_FALSE(size) << text;
    EXPECT_STREQ(size.error().what, "the size does not fit in 64 bits");
  }
}

TEST(Size, RefusesWhatIsNoSize) {
  for (const char* text : {"", " ", "m", ".", ".k", "-1", "+1", "1e9", "0x10", "64x", "64mm", "6 4",
                           "1,5g", "1.000", "1.2.3k", "64 mbit"}) {
    EXPECT_FALSE(parse_size(text)) << text;
  }
}

}  // namespace
}  // namespace pageledger::nmt::options

#include "base/fixed_text.h"

#include <gtest/gtest.h>

namespace pageledger::base {
namespace {

TEST(FixedText, WritesNumbers) {
  FixedText<64> text;
  text << -12 << ' ' << UINT64_MAX << ' ' << Hex{0xbeef, 8} << ' ' << Hex{0};
  EXPECT_EQ(text.view(), "-12 18446744073709551615 0x0000beef 0x0");
}

TEST(FixedText, DropsWhatDoesNotFit) {
  FixedText<4> text;
  text << "abc" << 12345;
  EXPECT_STREQ(text.c_str(), "abc1");
}

TEST(FixedText, UntrustedTextCannotForgeALineOrDriveATerminal) {
  FixedText<128> text;
  text << Untrusted{"a\n\x1b[2J\xff \xc2\x9b \xe2\x80\xa8 gr\xc3\xbc\xc3\x9f \xf0\x9f\x98\x80\xc3"};
  EXPECT_EQ(
      text.view(),
      "a\\x0a\\x1b[2J\\xff \\xc2\\x9b \\xe2\\x80\\xa8 gr\xc3\xbc\xc3\x9f \xf0\x9f\x98\x80\\xc3");
}

}  // namespace
}  // namespace pageledger::base

#include "nmt/options/option.h"

#include <gtest/gtest.h>

#include <string>
#include <utility>

namespace pageledger::nmt::options {
namespace {

template <class T>
T parsed(std::string_view text) {
  const auto option = parse_option(text);
  if (option) return std::get<T>(*option);
  ADD_FAILURE() << text << ": " << option.error().what;
  return {};
}

TEST(Option, KeysAndKeywordsIgnoreCaseAndSpaces) {
  EXPECT_EQ(parsed<SetLevel>("LEVEL = Detail").level, Level::detail);
  EXPECT_EQ(parsed<SetLevel>("level=off").level, Level::off);
  EXPECT_EQ(parsed<SetUnwinder>("Unwind= FP").unwinder, stacktrace::Unwinder::frame_pointer);
  EXPECT_EQ(parsed<SetDepth>("depth = 128").frames, 128U);
  EXPECT_TRUE(parsed<SetListening>("Listen").on);
  EXPECT_TRUE(parsed<SetListening>("listen=1").on);
  EXPECT_FALSE(parsed<SetListening>("listen=OFF").on);
}

TEST(Option, SamplesEveryBlockOrNone) {
  EXPECT_EQ(parsed<SetSampleInterval>("sample=256k").mean_bytes, 256U << 10);
  EXPECT_EQ(parsed<SetSampleInterval>("sample=0").mean_bytes, 0U);
  EXPECT_EQ(parsed<SetSampleInterval>("sample=off").mean_bytes, no_limit);
}

TEST(Option, ALimitIsReadFromTheRight) {
  struct Case {
    const char* text;
    SetLimit limit;
  };
  for (const Case& each : std::initializer_list<Case>{
           {"limit=2k", {std::nullopt, 2048, OnLimit::fail}},
           {"limit=2k:FATAL", {std::nullopt, 2048, OnLimit::fatal}},
           {"limit=none", {std::nullopt, no_limit, OnLimit::fail}},
           {"limit= Java Heap : 1 KB : fail", {"Java Heap", 1024, OnLimit::fail}},
           {"limit=gc::Card:1k:fatal", {"gc::Card", 1024, OnLimit::fatal}},
           {"limit=fatal:1k", {"fatal", 1024, OnLimit::fail}},
           {"limit=64m:1k", {"64m", 1024, OnLimit::fail}},
           {"limit=a=b:off", {"a=b", no_limit, OnLimit::fail}},
           {R"(limit=" a,b ":0)", {" a,b ", 0, OnLimit::fail}},
       }) {
    const auto limit = parsed<SetLimit>(each.text);
    EXPECT_EQ(limit.tag, each.limit.tag) << each.text;
    EXPECT_EQ(limit.bytes, each.limit.bytes) << each.text;
    EXPECT_EQ(limit.action, each.limit.action) << each.text;
  }
}

TEST(Option, AReportKeepsItsPathAsTyped) {
  const auto report = parsed<AddReport>(R"(report=C:\My Logs\Out-%p.JSON)");
  EXPECT_EQ(report.file, R"(C:\My Logs\Out-%p.JSON)");
  EXPECT_EQ(report.format, Format::json);
  EXPECT_EQ(parsed<AddReport>(R"(report="a, b.pb.gz")").file, "a, b.pb.gz");
  parsed<CancelReports>("report=off");
}

TEST(Option, ABadOneGetsItsCause) {
  const std::initializer_list<std::pair<std::string, const char*>> cases = {
      {"levle=detail", "the options are"},
      {"=detail", "the options are"},
      {"level", "off, summary or detail"},
      {"level=detail listen", "off, summary or detail"},
      {"sample=", "expected a size"},
      {"limit=Code", "[TAG:]SIZE"},
      {"limit=fatal", "[TAG:]SIZE"},
      {"limit=Code:64m:warn", "[TAG:]SIZE"},
      {"limit=Code:-1", "[TAG:]SIZE"},
      {"limit=Code:99999999t", "64 bits"},
      {"limit=:1k", "1 to 255"},
      {"limit=" + std::string(256, 'x') + ":1k", "1 to 255"},
      {"limit=\"Code:1k", "quote"},
      {"depth=0", "1 to 128"},
      {"depth=129", "1 to 128"},
      {"depth=8k", "1 to 128"},
      {"depth=18446744073709551617", "1 to 128"},
      {"unwind=dwarf", "system or fp"},
      {"report=", "extension"},
      {"report=out.xml", "extension"},
      {"report=~/out.json", "write $HOME"},
      {std::string("report=a\0.json", 14), "NUL"},
      {"listen=8080", "listen=on"},
  };
  for (const auto& [text, cause] : cases) {
    const auto option = parse_option(text);
    ASSERT_FALSE(option) << text;
    EXPECT_EQ(option.error().code, os::Errc::invalid_argument);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, cause, option.error().what) << text;
  }
}

}  // namespace
}  // namespace pageledger::nmt::options

#include "nmt/options/list.h"

#include <gtest/gtest.h>

#include <string>

namespace pageledger::nmt::options {
namespace {

std::string items_of(std::string_view text) {
  std::string items;
  OptionList list(text);
  while (const auto item = list.next()) items.append("<").append(*item).append(">");
  return items;
}

TEST(OptionList, SkipsSpacesAndEmptyItems) {
  EXPECT_EQ(items_of(""), "");
  EXPECT_EQ(items_of(" , ,"), "");
  EXPECT_EQ(items_of(",a = 1 ,, b,\r\n"), "<a = 1><b>");
  EXPECT_EQ(items_of("\xef\xbb\xbflisten"), "<listen>");
}

TEST(OptionList, DropsQuotesThatAShellLeftAroundTheWhole) {
  EXPECT_EQ(items_of(R"("a=1,b")"), "<a=1><b>");
  EXPECT_EQ(items_of("'a=1,b' "), "<a=1><b>");
}

TEST(OptionList, KeepsACommaInAQuotedName) {
  EXPECT_EQ(items_of(R"(limit= "a,b":1k,report="c,d.txt")"),
            R"(<limit= "a,b":1k><report="c,d.txt">)");
  EXPECT_EQ(items_of(R"(limit=5" disk:1k,limit=3" disk:1k)"),
            R"(<limit=5" disk:1k><limit=3" disk:1k>)");
}

TEST(OptionList, AnOpenQuoteDoesNotSwallowLaterOptions) {
  EXPECT_EQ(items_of(R"(report="a.txt,listen)"), R"(<report="a.txt><listen>)");
}

TEST(OptionList, DoesNotCutANumberAtItsComma) {
  EXPECT_EQ(items_of("limit=1,5g,depth=4,sample=1,000,000"),
            "<limit=1,5g><depth=4><sample=1,000,000>");
}

}  // namespace
}  // namespace pageledger::nmt::options

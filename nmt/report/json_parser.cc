#include "nmt/report/json_parser.h"

#include <absl/strings/charconv.h>

#include <algorithm>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <limits>

#include "nmt/report/text.h"

namespace pageledger::nmt {
namespace {

constexpr int max_json_depth = 64;

bool is_integer(const char* text, std::size_t size, std::integral auto& number) {
  const std::from_chars_result result = std::from_chars(text, text + size, number);
  return result.ec == std::errc{} && result.ptr == text + size;
}

// Passes the parser's events on to a document, and stops the parser where they nest too deeply.
// NOLINTBEGIN(readability-identifier-naming): RapidJSON's names for a handler.
class DocumentBuilder : public rapid::BaseReaderHandler<> {
 public:
  explicit DocumentBuilder(rapid::Document& document) : document_(document) {}

  bool Null() { return document_.Null(); }
  bool Bool(bool value) { return document_.Bool(value); }
  // RapidJSON 1.1's own conversion reads outside a table for a number such as 0.0...1e-2147483639.
  bool RawNumber(const char* text, rapid::SizeType size, bool /*copy*/) {
    if (std::uint64_t number = 0; is_integer(text, size, number)) return document_.Uint64(number);
    if (std::int64_t number = 0; is_integer(text, size, number)) return document_.Int64(number);
    double number = 0;
    const bool fits = absl::from_chars(text, text + size, number).ec == std::errc{};
    return document_.Double(fits ? number : std::numeric_limits<double>::infinity());
  }
  bool String(const char* text, rapid::SizeType size, bool copy) {
    return document_.String(text, size, copy);
  }
  bool Key(const char* text, rapid::SizeType size, bool copy) { return String(text, size, copy); }
  bool StartObject() { return ++depth_ <= max_json_depth && document_.StartObject(); }
  bool StartArray() { return ++depth_ <= max_json_depth && document_.StartArray(); }
  bool EndObject(rapid::SizeType size) {
    --depth_;
    return document_.EndObject(size);
  }
  bool EndArray(rapid::SizeType size) {
    --depth_;
    return document_.EndArray(size);
  }

 private:
  rapid::Document& document_;
  int depth_ = 0;
};
// NOLINTEND(readability-identifier-naming)

std::string describe_parse_error(std::string_view text, rapid::ParseResult result, bool at_end) {
  if (result.Code() == rapid::kParseErrorDocumentEmpty && at_end) return "it is empty";
  Text fault;
  if (result.Code() == rapid::kParseErrorTermination) {
    fault << "it nests deeper than " << max_json_depth << " levels";
  } else if (at_end) {
    fault << "it is cut short";
  } else {
    std::string_view cause = rapid::GetParseError_En(result.Code());
    if (cause.ends_with('.')) cause.remove_suffix(1);
    fault << "it is not JSON (" << cause << ')';
  }
  const std::string_view read = at_end ? text : text.substr(0, result.Offset());
  fault << ", at line " << std::count(read.begin(), read.end(), '\n') + 1 << ", byte "
        << read.size();
  return fault.take();
}

}  // namespace

InputFault parse_json(std::string_view text, rapid::Document& document) {
  rapid::MemoryStream bytes(text.data(), text.size());
  // Takes a byte-order mark, and the UTF-16 that a redirection in PowerShell writes.
  rapid::AutoUTFInputStream<unsigned, rapid::MemoryStream> stream(bytes);
  rapid::ParseResult result;
  auto generate = [&](rapid::Document& target) {
    DocumentBuilder builder(target);
    rapid::GenericReader<rapid::AutoUTF<unsigned>, rapid::UTF8<>> parser;
    result = parser.Parse<rapid::kParseNumbersAsStringsFlag>(stream, builder);
    return !result.IsError();
  };
  document.Populate(generate);
  if (!result.IsError()) return std::nullopt;
  return describe_parse_error(text, result, stream.Peek() == 0 && bytes.Tell() == text.size());
}

}  // namespace pageledger::nmt

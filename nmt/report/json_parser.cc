#include "nmt/report/json_parser.h"

#include <algorithm>
#include <cstdint>

#include "nmt/report/text.h"

namespace pageledger::nmt {
namespace {

constexpr int max_json_depth = 64;

// Passes the parser's events on to a document, and stops the parser where they nest too deeply.
// NOLINTBEGIN(readability-identifier-naming): RapidJSON's names for a handler.
class DepthGuard : public rapid::BaseReaderHandler<> {
 public:
  explicit DepthGuard(rapid::Document& document) : document_(document) {}

  bool Null() { return document_.Null(); }
  bool Bool(bool value) { return document_.Bool(value); }
  bool Int(int value) { return document_.Int(value); }
  bool Uint(unsigned value) { return document_.Uint(value); }
  bool Int64(std::int64_t value) { return document_.Int64(value); }
  bool Uint64(std::uint64_t value) { return document_.Uint64(value); }
  bool Double(double value) { return document_.Double(value); }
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
    DepthGuard guard(target);
    result = rapid::GenericReader<rapid::AutoUTF<unsigned>, rapid::UTF8<>>().Parse(stream, guard);
    return !result.IsError();
  };
  document.Populate(generate);
  if (!result.IsError()) return std::nullopt;
  return describe_parse_error(text, result, stream.Peek() == 0 && bytes.Tell() == text.size());
}

}  // namespace pageledger::nmt

#include "nmt/report/json_writer.h"

#include <utf8/core.h>

#include "base/remembered.h"
#include "nmt/report/stacks.h"
#include "nmt/report/text.h"
#include "nmt/report/writers.h"

namespace pageledger::nmt {

void JsonWriter::write_utf8(std::string_view text) {
  writer_.String(text.empty() ? "" : text.data(), static_cast<rapid::SizeType>(text.size()));
}

void JsonWriter::write_name(std::string_view name) {
  if (utf8::is_valid(name.begin(), name.end())) return write_utf8(name);
  std::string hex;
  for (const char byte : name) hex += escaped_byte(byte).view().substr(2);
  object([&] {
    write_utf8("text");
    write_utf8(escaped(name, tag_escaping));
    write_utf8("hex");
    write_utf8(hex);
  });
}

void JsonWriter::write(const stacktrace::Name& name) {
  write(base::remembered(name_indexes_, name, [&] {
    names_.push_back(name.view());
    return names_.size() - 1;
  }));
}

void JsonWriter::write_hex(std::uint64_t value) {
  write_utf8((base::FixedText<18>{} << base::Hex{value}).view());
}

std::string json_report(const SnapshotData& data) {
  const Stacks stacks(data.stack_table);
  JsonWriter json;
  json.object([&] {
    json("format_version", json_format_version);
    snapshot_json_keys(json, data, stacks.symbols());
    json("names", json.names());
  });
  return Text::in_one_piece([&](Text& out) { out << json.text() << '\n'; });
}

}  // namespace pageledger::nmt

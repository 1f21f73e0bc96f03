// Writes C++ values, and the rows of json_schema.h, as JSON.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nmt/report/enum_names.h"
#include "nmt/report/json_schema.h"
#include "nmt/report/rapid_json.h"

namespace pageledger::nmt {

class JsonWriter {
 public:
  // A member of the open object. One without a value is left out.
  template <class Value>
  void operator()(std::string_view key, const Value& value) {
    write_utf8(key);
    write(value);
  }
  template <class Value>
  void operator()(std::string_view key, const std::optional<Value>& value) {
    if (value) (*this)(key, *value);
  }

  // A member that lists what `write_row` writes for each row.
  void list(std::string_view key, const auto& rows, auto write_row) {
    write_utf8(key);
    array(rows, write_row);
  }

  void object(auto write_members) {
    writer_.StartObject();
    write_members();
    writer_.EndObject();
  }

  void array(const auto& rows, auto write_row) {
    writer_.StartArray();
    for (const auto& row : rows) write_row(row);
    writer_.EndArray();
  }

  void tuple(const auto&... values) {
    writer_.StartArray();
    (write(values), ...);
    writer_.EndArray();
  }

  template <class Value>
  void write(const Value& value) {
    if constexpr (std::same_as<Value, bool>) {
      writer_.Bool(value);
    } else if constexpr (std::unsigned_integral<Value>) {
      writer_.Uint64(value);
    } else if constexpr (std::signed_integral<Value>) {
      writer_.Int64(value);
    } else if constexpr (std::is_enum_v<Value>) {
      write_utf8(enum_name(value));
    } else if constexpr (std::convertible_to<Value, std::string_view>) {
      write_name(value);
    } else if constexpr (std::invocable<Value>) {
      value();
    } else {
      object([&] { json_keys(*this, value); });
    }
  }
  // As its index in `names()`: a long one may be inlined at thousands of addresses.
  void write(const stacktrace::Name& name);
  template <class Value>
  void write(const std::optional<Value>& value) {
    if (value) {
      write(*value);
    } else {
      writer_.Null();
    }
  }
  template <class Value>
  void write(const std::vector<Value>& values) {
    array(values, [&](const Value& value) { write(value); });
  }
  template <class Value>
  void write(const Address<Value>& address) {
    if constexpr (std::integral<Value>) {
      write_hex(address.value);
    } else {
      array(address.value, [&](std::uint64_t value) { write_hex(value); });
    }
  }

  const std::vector<std::string_view>& names() const { return names_; }
  std::string_view text() const { return {output_.GetString(), output_.GetSize()}; }

 private:
  void write_utf8(std::string_view text);
  // A string if it is UTF-8, and otherwise {"text": "for people", "hex": "its exact bytes"}.
  void write_name(std::string_view name);
  void write_hex(std::uint64_t value);

  stacktrace::ByName<std::size_t> name_indexes_;
  std::vector<std::string_view> names_;
  rapid::StringBuffer output_;
  // ASCII survives any editor's or shell's idea of the encoding, and cannot drive a terminal.
  rapid::Writer<rapid::StringBuffer, rapid::UTF8<>, rapid::ASCII<>> writer_{output_};
};

}  // namespace pageledger::nmt

// Fills C++ values, and the rows of json_schema.h, from a JSON document.
#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nmt/report/enum_names.h"
#include "nmt/report/json_parser.h"
#include "nmt/report/json_schema.h"

namespace pageledger::nmt {

// Stands at one value. The first fault is kept with its path, and nothing is read after it.
class JsonReader {
 public:
  // What the indexes of functions and files stand for.
  using Names = std::vector<stacktrace::Name>;

  JsonReader(const rapid::Value& root, InputFault& fault, const Names& names)
      : value_(&root), fault_(fault), names_(names) {}

  // A member of this object.
  template <class Value>
  void operator()(std::string_view key, Value& value) {
    if (std::optional<JsonReader> reader = member(key, true)) reader->read(value);
  }
  template <class Value>
  void operator()(std::string_view key, std::optional<Value>& value) {
    if (std::optional<JsonReader> reader = member(key, false)) reader->read(value.emplace());
  }
  template <class Value>
  void operator()(std::string_view key, Address<Value>&& address) {
    (*this)(key, address);
  }

 private:
  JsonReader(const rapid::Value* value, const JsonReader& parent, std::string_view key,
             std::size_t index)
      : value_(value),
        fault_(parent.fault_),
        names_(parent.names_),
        parent_(&parent),
        key_(key),
        index_(index) {}

  template <class Value>
  void read(Value& value) {
    if constexpr (std::integral<Value>) {
      value = static_cast<Value>(whole_number(std::numeric_limits<Value>::max()));
    } else if constexpr (std::is_enum_v<Value>) {
      value = static_cast<Value>(choice(enum_names(value)));
    } else {
      json_keys(*this, value);
    }
  }
  template <class Value>
  void read(std::vector<Value>& values) {
    read_list(values, [](JsonReader& item, Value& value) { item.read(value); });
  }
  template <class Value>
  void read(Address<Value>& address) {
    if constexpr (std::integral<Value>) {
      address.value = hex_number();
    } else {
      read_list(address.value, [](JsonReader& item, auto& value) { value = item.hex_number(); });
    }
  }
  void read(bool& value);
  void read(std::int64_t& value);
  void read(std::string& name);
  void read(stacktrace::Name& name);

  template <class Value>
  void read_list(std::vector<Value>& values, auto read_item) {
    if (!value_->IsArray()) return refuse("is not a list");
    values.clear();
    for (rapid::SizeType index = 0; index < value_->Size() && !fault_; ++index) {
      JsonReader item(&(*value_)[index], *this, {}, index);
      read_item(item, values.emplace_back());
    }
  }

  // Null counts as missing.
  std::optional<JsonReader> member(std::string_view key, bool required) const;
  std::uint64_t whole_number(std::uint64_t most) const;
  std::uint64_t hex_number() const;
  std::size_t choice(std::span<const std::string_view> names) const;
  void refuse(std::string_view cause) const;
  std::string path() const;

  const rapid::Value* value_;
  InputFault& fault_;
  const Names& names_;
  const JsonReader* parent_ = nullptr;
  std::string_view key_;  // empty for an item of a list
  std::size_t index_ = 0;
};

}  // namespace pageledger::nmt

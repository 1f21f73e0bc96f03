#include "nmt/report/json_reader.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "nmt/report/text.h"

namespace pageledger::nmt {
namespace {

// Empty for any other type.
std::string_view string_of(const rapid::Value& value) {
  return value.IsString() ? std::string_view(value.GetString(), value.GetStringLength()) : "";
}

std::optional<std::uint64_t> from_hex(std::string_view digits) {
  std::uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  const std::from_chars_result result = std::from_chars(digits.data(), end, value, 16);
  return result.ec == std::errc{} && result.ptr == end ? std::optional(value) : std::nullopt;
}

// A tool that holds every number as a double may write 4096 back as 4096.0, or 1e+17.
std::optional<double> whole_double(const rapid::Value& value) {
  if (!value.IsDouble() || std::trunc(value.GetDouble()) != value.GetDouble()) return std::nullopt;
  return value.GetDouble();
}

}  // namespace

std::optional<JsonReader> JsonReader::member(std::string_view key, bool required) const {
  if (!value_->IsObject()) refuse("is not an object");
  if (fault_) return std::nullopt;
  JsonReader found(nullptr, *this, key, 0);
  for (auto entry = value_->MemberBegin(); entry != value_->MemberEnd(); ++entry) {
    if (string_of(entry->name) != key) continue;
    if (found.value_ != nullptr) found.refuse("is given twice");
    found.value_ = &entry->value;
  }
  if (found.value_ != nullptr && !found.value_->IsNull()) return found;
  if (required) found.refuse("is missing");
  return std::nullopt;
}

void JsonReader::read(bool& value) {
  if (!value_->IsBool()) return refuse("is not true or false");
  value = value_->GetBool();
}

void JsonReader::read(std::int64_t& value) {
  value =
      value_->IsInt64() ? value_->GetInt64() : static_cast<std::int64_t>(whole_number(INT64_MAX));
}

void JsonReader::read(std::string& name) {
  name = string_of(*value_);
  if (value_->IsString()) return;
  if (!value_->IsObject()) return refuse("is not a string");
  const std::optional<JsonReader> hex = member("hex", true);
  if (!hex) return;
  const std::string_view digits = string_of(*hex->value_);
  for (std::size_t at = 0; at + 1 < digits.size(); at += 2) {
    if (const std::optional<std::uint64_t> byte = from_hex(digits.substr(at, 2))) {
      name += static_cast<char>(*byte);
    }
  }
  if (name.empty() || name.size() * 2 != digits.size()) hex->refuse("is not pairs of hex digits");
}

void JsonReader::read(stacktrace::Name& name) {
  const std::uint64_t index = whole_number(UINT32_MAX);
  if (index >= names_.size()) {
    return refuse(
        (Text{} << "is " << index << ", but the length of names is " << names_.size()).take());
  }
  name = names_[index];
}

std::uint64_t JsonReader::whole_number(std::uint64_t most) const {
  std::optional<std::uint64_t> number;
  if (value_->IsUint64()) {
    number = value_->GetUint64();
  } else if (const std::optional<double> whole = whole_double(*value_);
             whole && *whole >= 0 && *whole < 0x1p64) {
    number = static_cast<std::uint64_t>(*whole);
  }
  if (number && *number <= most) return *number;
  refuse("is not a whole number from 0 to " + std::to_string(most));
  return 0;
}

std::uint64_t JsonReader::hex_number() const {
  const std::string_view text = string_of(*value_);
  const bool has_prefix = text.starts_with("0x") || text.starts_with("0X");
  const std::optional<std::uint64_t> number = has_prefix ? from_hex(text.substr(2)) : std::nullopt;
  if (!number) refuse("is not an address such as \"0x7f00\"");
  return number.value_or(0);
}

std::size_t JsonReader::choice(std::span<const std::string_view> names) const {
  const auto found = std::find(names.begin(), names.end(), string_of(*value_));
  if (found != names.end()) return static_cast<std::size_t>(found - names.begin());
  Text cause;
  cause << "is not one of:";
  for (const std::string_view name : names) cause << ' ' << name;
  refuse(cause.take());
  return 0;
}

void JsonReader::refuse(std::string_view cause) const {
  if (!fault_) fault_ = (parent_ == nullptr ? "it" : path()) + ' ' + std::string(cause);
}

std::string JsonReader::path() const {
  std::string path;
  for (const JsonReader* step = this; step->parent_ != nullptr; step = step->parent_) {
    path.insert(0, step->key_.empty() ? '[' + std::to_string(step->index_) + ']'
                                      : '.' + std::string(step->key_));
  }
  return path.substr(1);
}

}  // namespace pageledger::nmt

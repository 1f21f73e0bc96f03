// The name of a function or of a source file.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace pageledger::stacktrace {

// Copies share the text and its hash. A template's name runs to hundreds of bytes, and is inlined
// at thousands of addresses.
class Name {
 public:
  Name() = default;
  // NOLINTBEGIN(google-explicit-constructor): it stands for a string.
  Name(const char* text) : Name(std::string(text)) {}
  Name(std::string text) {
    if (text.empty()) return;
    const std::size_t hash = std::hash<std::string>{}(text);
    shared_ = std::make_shared<const Shared>(Shared{std::move(text), hash});
  }
  // NOLINTEND(google-explicit-constructor)

  bool empty() const noexcept { return shared_ == nullptr; }
  // Valid while any copy lives.
  std::string_view view() const noexcept {
    if (empty()) return "";
    return shared_->text;
  }

  bool operator==(const Name& other) const noexcept {
    return shared_ == other.shared_ || view() == other.view();
  }
  struct Hash {
    std::size_t operator()(const Name& name) const noexcept {
      return name.empty() ? 0 : name.shared_->hash;
    }
  };

 private:
  struct Shared {
    std::string text;
    std::size_t hash;
  };

  std::shared_ptr<const Shared> shared_;
};

template <class Value>
using ByName = std::unordered_map<Name, Value, Name::Hash>;

}  // namespace pageledger::stacktrace

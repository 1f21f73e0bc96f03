// A report's text as it grows: base::FixedText's operators, without its bound.
#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <utility>

#include "base/fixed_text.h"
#include "nmt/report/escape.h"
#include "pageledger/nmt/report.h"

namespace pageledger::nmt {

class Text {
 public:
  // Calls `write` twice, first to measure. Text with stacks runs to hundreds of megabytes, and a
  // string that doubles its way there takes three times as long and twice the memory.
  static std::string in_one_piece(auto write) {
    Text measure;
    measure.only_measures_ = true;
    write(measure);
    Text text;
    text.bytes_.reserve(measure.size_);
    write(text);
    return text.take();
  }

  // With a sink, gives it the text as that grows, and returns only the rest.
  static std::string for_sink(const ReportSink* sink, auto write) {
    if (sink == nullptr) return in_one_piece(write);
    Text text;
    text.sink_ = sink;
    write(text);
    return text.take();
  }

  Text& operator<<(std::string_view text) {
    size_ += text.size();
    if (only_measures_) return *this;
    if (sink_ != nullptr && bytes_.size() >= piece_size) {
      (*sink_)(bytes_);
      bytes_.clear();
    }
    bytes_ += text;
    return *this;
  }
  Text& operator<<(char letter) { return *this << std::string_view(&letter, 1); }
  template <std::size_t Capacity>
  Text& operator<<(const base::FixedText<Capacity>& text) {
    return *this << text.view();
  }
  Text& operator<<(std::integral auto number) { return *this << (Number{} << number); }
  Text& operator<<(base::Hex hex) { return *this << (Number{} << hex); }
  Text& operator<<(base::Untrusted name) {
    write_escaped(*this, name.text, {});
    return *this;
  }

  std::string take() { return std::move(bytes_); }

 private:
  using Number = base::FixedText<24>;

  static constexpr std::size_t piece_size = 64 << 10;

  const ReportSink* sink_ = nullptr;
  std::string bytes_;
  std::size_t size_ = 0;
  bool only_measures_ = false;
};

inline std::string escaped(std::string_view name, Escaping escaping = {}) {
  Text text;
  write_escaped(text, name, escaping);
  return text.take();
}

}  // namespace pageledger::nmt

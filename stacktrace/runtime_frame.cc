#include "stacktrace/runtime_frame.h"

#include <algorithm>
#include <array>

#include "pageledger/nmt/unwind.h"
#include "stacktrace/intern_table.h"

namespace pageledger::stacktrace {
namespace {

// Each entry is a word with the two lengths, then the function and the file, padded with zeros.
constinit InternTable all_runtime_names;

constexpr std::size_t max_name_size = nmt::StackBuilder::max_name_size;

std::string_view cut_between_characters(std::string_view name) noexcept {
  if (name.size() <= max_name_size) return name;
  constexpr std::size_t max_continuation_bytes = 3;
  std::size_t size = max_name_size;
  while (size > max_name_size - max_continuation_bytes && (name[size] & 0xc0) == 0x80) --size;
  return name.substr(0, size);
}

}  // namespace

Frame intern_runtime_frame(const RuntimeFrame& frame) noexcept {
  const std::string_view function = cut_between_characters(frame.function);
  const std::string_view file = cut_between_characters(frame.file);
  constexpr std::size_t word_size = sizeof(std::uint64_t);
  std::array<std::uint64_t, 1 + 2 * max_name_size / word_size> words;
  const std::size_t count = 1 + (function.size() + file.size() + word_size - 1) / word_size;
  words[count - 1] = 0;
  words[0] = std::uint64_t{function.size()} << 32 | file.size();
  char* text = reinterpret_cast<char*>(&words[1]);
  std::copy(file.begin(), file.end(), std::copy(function.begin(), function.end(), text));
  const Frame names = all_runtime_names.intern({words.data(), count});
  return runtime_frame_bit | names << 32 | frame.line;
}

std::optional<RuntimeFrame> runtime_frame_of(Frame frame) noexcept {
  if ((frame & runtime_frame_bit) == 0) return std::nullopt;
  RuntimeFrame named{.function = {}, .file = {}, .line = static_cast<std::uint32_t>(frame)};
  const auto names = static_cast<std::uint32_t>((frame ^ runtime_frame_bit) >> 32);
  if (const InternTable::Words words = all_runtime_names.words_of(names); !words.empty()) {
    const char* text = reinterpret_cast<const char*>(words.data() + 1);
    named.function = {text, words[0] >> 32};
    named.file = {text + named.function.size(), words[0] & UINT32_MAX};
  }
  return named;
}

const InternTable& runtime_names() noexcept { return all_runtime_names; }

}  // namespace pageledger::stacktrace

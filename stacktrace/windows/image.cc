#include "stacktrace/windows/image.h"

#include <windows.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "stacktrace/build_id.h"

namespace pageledger::stacktrace {
namespace {

template <class T>
T read_at(std::uintptr_t address) {
  T value;
  std::memcpy(&value, base::pointer_to(address), sizeof value);
  return value;
}

IMAGE_OPTIONAL_HEADER image_header(std::uintptr_t image) {
  const auto offset = static_cast<std::uintptr_t>(read_at<IMAGE_DOS_HEADER>(image).e_lfanew);
  return read_at<IMAGE_NT_HEADERS>(image + offset).OptionalHeader;
}

struct CodeViewRecord {
  std::array<char, 4> signature;
  std::array<std::byte, 16> guid;
  std::uint32_t age;
};

std::string text_of(CodeViewRecord record) {
  // A GUID starts with three little-endian numbers.
  std::byte* guid = record.guid.data();
  std::reverse(guid, guid + 4);
  std::reverse(guid + 4, guid + 6);
  std::reverse(guid + 6, guid + 8);
  std::array<char, 8> age{};
  char* end = std::to_chars(age.data(), age.data() + age.size(), record.age, 16).ptr;
  return build_id_text(record.guid).append(age.data(), end);
}

}  // namespace

base::Range image_range(std::uintptr_t image) {
  return base::Range::sized(image, image_header(image).SizeOfImage);
}

std::string image_build_id(std::uintptr_t image) {
  const IMAGE_OPTIONAL_HEADER header = image_header(image);
  const IMAGE_DATA_DIRECTORY directory = header.DataDirectory[IMAGE_DIRECTORY_ENTRY_DEBUG];
  const base::Range whole = image_range(image);
  const auto entries = base::Range::sized(image + directory.VirtualAddress, directory.Size);
  if (header.Magic != IMAGE_NT_OPTIONAL_HDR_MAGIC || !whole.contains(entries)) return {};
  constexpr std::size_t entry_size = sizeof(IMAGE_DEBUG_DIRECTORY);
  for (std::uintptr_t at = entries.begin; at + entry_size <= entries.end; at += entry_size) {
    const auto entry = read_at<IMAGE_DEBUG_DIRECTORY>(at);
    const auto data = base::Range::sized(image + entry.AddressOfRawData, sizeof(CodeViewRecord));
    if (entry.Type != IMAGE_DEBUG_TYPE_CODEVIEW || !whole.contains(data)) continue;
    const auto record = read_at<CodeViewRecord>(data.begin);
    if (record.signature == std::array{'R', 'S', 'D', 'S'}) return text_of(record);
  }
  return {};
}

std::string to_utf8(std::wstring_view text) {
  std::string result(text.size() * 3, '\0');
  const int size =
      WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()), result.data(),
                          static_cast<int>(result.size()), nullptr, nullptr);
  return result.substr(0, static_cast<std::size_t>(size));
}

std::wstring to_utf16(std::string_view text) {
  std::wstring result(text.size(), L'\0');
  const int size = MultiByteToWideChar(CP_UTF8, 0, text.data(), static_cast<int>(text.size()),
                                       result.data(), static_cast<int>(result.size()));
  return result.substr(0, static_cast<std::size_t>(size));
}

}  // namespace pageledger::stacktrace

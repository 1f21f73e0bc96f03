#include <windows.h>

#include <algorithm>
#include <array>

#include "os/control/pd.h"
#include "os/control/windows/pipe.h"

namespace pageledger::os::control {

std::string_view pd_working_directory(std::span<char, max_directory_size> buffer) noexcept {
  // A UTF-16 unit takes up to three bytes.
  std::array<wchar_t, max_directory_size / 3> wide{};
  const DWORD length = GetCurrentDirectoryW(static_cast<DWORD>(wide.size()), wide.data());
  if (length >= wide.size()) return {};
  const int size = WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(length),
                                       buffer.data(), max_directory_size, nullptr, nullptr);
  return {buffer.data(), static_cast<std::size_t>(size)};
}

std::error_code pd_write_file(const std::filesystem::path& file, std::string_view bytes,
                              Opening opening) noexcept {
  const auto last_error = [] {
    return std::error_code(static_cast<int>(GetLastError()), std::system_category());
  };
  const Handle handle = own(CreateFileW(file.c_str(), GENERIC_WRITE, 0, nullptr,
                                        opening == Opening::create_new ? CREATE_NEW : CREATE_ALWAYS,
                                        FILE_ATTRIBUTE_NORMAL, nullptr));
  if (handle == nullptr) return last_error();
  while (!bytes.empty()) {
    DWORD written = 0;
    const auto size = static_cast<DWORD>(std::min<std::size_t>(bytes.size(), 1 << 24));
    if (WriteFile(handle.get(), bytes.data(), size, &written, nullptr) == 0) return last_error();
    bytes.remove_prefix(written);
  }
  return {};
}

}  // namespace pageledger::os::control

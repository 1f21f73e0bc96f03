#include <windows.h>

#include <psapi.h>

#include <memory>

#include "stacktrace/symbols.h"
#include "stacktrace/windows/image.h"

namespace pageledger::stacktrace {
namespace {

// In the order of loading, so the program comes first.
std::vector<HMODULE> module_handles() {
  for (std::vector<HMODULE> handles(64);;) {
    const auto size = static_cast<DWORD>(handles.size() * sizeof(HMODULE));
    DWORD needed = 0;
    if (K32EnumProcessModules(GetCurrentProcess(), handles.data(), size, &needed) == 0) {
      return {GetModuleHandleW(nullptr)};
    }
    handles.resize(needed / sizeof(HMODULE));
    if (needed <= size) return handles;
  }
}

}  // namespace

std::vector<Module> loaded_modules() {
  constexpr DWORD longest_path = 32768;
  std::wstring path(longest_path, L'\0');
  std::vector<Module> modules;
  for (HMODULE listed : module_handles()) {
    // A reference keeps another thread from unloading it while its headers are read.
    HMODULE handle = nullptr;
    if (GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                           reinterpret_cast<const wchar_t*>(listed), &handle) == 0) {
      continue;
    }
    const std::unique_ptr<HINSTANCE__, decltype(&FreeLibrary)> reference(handle, FreeLibrary);
    const std::uintptr_t image = base::address_of(handle);
    const DWORD length = GetModuleFileNameW(handle, path.data(), longest_path);
    modules.push_back({.path = to_utf8({path.data(), length}),
                       .build_id = image_build_id(image),
                       .range = image_range(image),
                       .bias = image});
  }
  return modules;
}

}  // namespace pageledger::stacktrace

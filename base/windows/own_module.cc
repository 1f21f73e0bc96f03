#include "base/own_module.h"

#include <windows.h>

namespace pageledger::base {

void pin_own_module() noexcept {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<const wchar_t*>(&pin_own_module), &module);
}

}  // namespace pageledger::base

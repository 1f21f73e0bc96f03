#include <windows.h>

#include "tools/nmt/system.h"

namespace pageledger::tool {

std::optional<TerminalSize> terminal_size() {
  HANDLE console = GetStdHandle(STD_OUTPUT_HANDLE);
  DWORD mode = 0;
  CONSOLE_SCREEN_BUFFER_INFO buffer{};
  if (GetConsoleMode(console, &mode) == 0 ||
      SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) == 0 ||
      GetConsoleScreenBufferInfo(console, &buffer) == 0) {
    return std::nullopt;
  }
  const SMALL_RECT& window = buffer.srWindow;
  return TerminalSize{static_cast<std::size_t>(window.Right - window.Left) + 1,
                      static_cast<std::size_t>(window.Bottom - window.Top) + 1};
}

}  // namespace pageledger::tool

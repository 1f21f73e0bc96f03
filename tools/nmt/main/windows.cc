#include <windows.h>

#include <fcntl.h>
#include <io.h>

#include <cstdio>

#include "os/control/save_file.h"
#include "tools/nmt/command_line.h"

int wmain(int argc, wchar_t** argv) {
  std::vector<std::string> words;
  for (int i = 1; i < argc; ++i) words.push_back(pageledger::os::control::name_of(argv[i]));

  // The output is the same bytes as on other systems: UTF-8, or a gzipped profile.
  _setmode(_fileno(stdout), _O_BINARY);
  const UINT code_page = GetConsoleOutputCP();
  SetConsoleOutputCP(CP_UTF8);
  const int code = pageledger::tool::run_command(std::move(words));
  SetConsoleOutputCP(code_page);
  return code;
}

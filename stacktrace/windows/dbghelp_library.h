// DbgHelp, which is loaded when the first report needs symbols.
#pragma once

#include <windows.h>

#include <dbghelp.h>

#include <bit>

namespace pageledger::stacktrace {

class DbgHelp {
  template <class Function>
  Function* find(const char* name) const noexcept {
    return std::bit_cast<Function*>(library_ == nullptr ? nullptr : GetProcAddress(library_, name));
  }

  // The program's folder first: it may ship a newer one. Never the working directory.
  HMODULE library_ = LoadLibraryExW(L"dbghelp.dll", nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);

  // MinGW's header lacks the calls for inlined frames.
  using CountInlined = DWORD WINAPI(HANDLE, DWORD64);
  using QueryInlined = BOOL WINAPI(HANDLE, DWORD64, DWORD, DWORD64, DWORD64, DWORD*, DWORD*);
  using InlinedSymbol = BOOL WINAPI(HANDLE, DWORD64, ULONG, DWORD64*, SYMBOL_INFOW*);
  using InlinedLine = BOOL WINAPI(HANDLE, DWORD64, ULONG, DWORD64, DWORD*, IMAGEHLP_LINEW64*);

 public:
  bool loaded() const noexcept { return library_ != nullptr; }
  bool knows_inlining() const noexcept {
    return count_inlined != nullptr && query_inlined != nullptr && inlined_symbol != nullptr &&
           inlined_line != nullptr;
  }

  decltype(&SymGetOptions) get_options = find<decltype(SymGetOptions)>("SymGetOptions");
  decltype(&SymSetOptions) set_options = find<decltype(SymSetOptions)>("SymSetOptions");
  decltype(&SymInitializeW) initialize = find<decltype(SymInitializeW)>("SymInitializeW");
  decltype(&SymCleanup) clean_up = find<decltype(SymCleanup)>("SymCleanup");
  decltype(&SymLoadModuleExW) load_module = find<decltype(SymLoadModuleExW)>("SymLoadModuleExW");
  decltype(&SymGetModuleInfoW64) module_info =
      find<decltype(SymGetModuleInfoW64)>("SymGetModuleInfoW64");
  decltype(&SymFromAddrW) symbol = find<decltype(SymFromAddrW)>("SymFromAddrW");
  decltype(&SymGetLineFromAddrW64) line =
      find<decltype(SymGetLineFromAddrW64)>("SymGetLineFromAddrW64");
  CountInlined* count_inlined = find<CountInlined>("SymAddrIncludeInlineTrace");
  QueryInlined* query_inlined = find<QueryInlined>("SymQueryInlineTrace");
  InlinedSymbol* inlined_symbol = find<InlinedSymbol>("SymFromInlineContextW");
  InlinedLine* inlined_line = find<InlinedLine>("SymGetLineFromInlineContextW");
};

}  // namespace pageledger::stacktrace

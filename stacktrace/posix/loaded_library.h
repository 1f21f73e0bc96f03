// Libraries that are opened at run time, out of the host's sight.
#pragma once

#include <dlfcn.h>

namespace pageledger::stacktrace {

// The base of a table of functions. It stays open for good.
class LoadedLibrary {
 public:
  explicit LoadedLibrary(const char* name) noexcept : handle_(dlopen(name, RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) fail();
  }

  // Whether the library and all the functions asked for were found.
  bool complete() const noexcept { return handle_ != nullptr; }

 protected:
  template <class Function>
  Function* find(const char* name) noexcept {
    void* function = handle_ == nullptr ? nullptr : dlsym(handle_, name);
    if (function == nullptr) fail();
    return reinterpret_cast<Function*>(function);
  }

 private:
  void fail() noexcept {
    handle_ = nullptr;
    dlerror();  // the host must not find our error there
  }

  void* handle_;
};

}  // namespace pageledger::stacktrace

#define PAGELEDGER_QUOTE(text) #text
#define PAGELEDGER_EXPAND_AND_QUOTE(macro) PAGELEDGER_QUOTE(macro)

// A member of a LoadedLibrary with the name and type of one of its functions.
// NOLINTBEGIN(bugprone-macro-parentheses): it declares a name.
#define PAGELEDGER_IMPORT(function) \
  decltype(::function)* function = find<decltype(::function)>(PAGELEDGER_QUOTE(function))
// NOLINTEND(bugprone-macro-parentheses)

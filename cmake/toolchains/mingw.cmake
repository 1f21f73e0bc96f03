# Windows on x86-64 with MinGW, run under Wine. `scripts/setup windows` brings what it names.
include(${CMAKE_CURRENT_LIST_DIR}/cache.cmake)

set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)
list(APPEND CMAKE_FIND_ROOT_PATH /usr/x86_64-w64-mingw32)

# Wine's DbgHelp reads no newer DWARF. The flag alone would also turn debug information on.
set(CMAKE_C_FLAGS_INIT "-gdwarf-4 -g0")
set(CMAKE_CXX_FLAGS_INIT "-gdwarf-4 -g0 -Wa,-mbig-obj")
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
set(CMAKE_SHARED_LINKER_FLAGS_INIT -static)
set(CMAKE_MODULE_LINKER_FLAGS_INIT -static)

set(ZLIB_LIBRARY /usr/x86_64-w64-mingw32/lib/libz.a CACHE FILEPATH "")
set(PAGELEDGER_ABSEIL_SOURCE_DIR ${pageledger_cache}/sources/abseil CACHE PATH "")
set(PAGELEDGER_GOOGLETEST_SOURCE_DIR /usr/src/googletest CACHE PATH "")

cmake_path(SET pageledger_wine NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../scripts/wine)
set(CMAKE_CROSSCOMPILING_EMULATOR ${pageledger_wine})

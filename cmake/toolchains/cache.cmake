# The folder that scripts/setup fills, and what every cross build takes from it.
if(DEFINED ENV{PAGELEDGER_CACHE})
  set(pageledger_cache $ENV{PAGELEDGER_CACHE})
elseif(DEFINED ENV{XDG_CACHE_HOME})
  set(pageledger_cache $ENV{XDG_CACHE_HOME}/pageledger)
else()
  set(pageledger_cache $ENV{HOME}/.cache/pageledger)
endif()

set(PAGELEDGER_MIMALLOC_SOURCE_DIR ${pageledger_cache}/sources/mimalloc CACHE PATH "")
set(PAGELEDGER_LUA_SOURCE_DIR ${pageledger_cache}/sources/lua5.4 CACHE PATH "")

set(CMAKE_FIND_ROOT_PATH ${pageledger_cache}/portable)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)

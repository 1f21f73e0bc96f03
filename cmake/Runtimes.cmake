# The runtimes that the adapters are for: the targets runtime::<name>, for each name in
# PAGELEDGER_RUNTIMES. A build for this machine's Linux needs all four. Any other has those that
# were built for its target.
set(PAGELEDGER_LUA_SOURCE_DIR "" CACHE PATH "Lua 5.4's source, to compile in place of an installed Lua")
if(NOT CMAKE_CROSSCOMPILING AND NOT WIN32)
  set(runtime_need REQUIRED)
else()
  set(runtime_need QUIET)
endif()

function(pageledger_add_runtime name)
  add_library(runtime::${name} INTERFACE IMPORTED)
  target_link_libraries(runtime::${name} INTERFACE ${ARGN})
  set(PAGELEDGER_RUNTIMES ${PAGELEDGER_RUNTIMES} ${name} PARENT_SCOPE)
endfunction()

function(pageledger_compile_lua folder)
  file(GLOB sources ${folder}/src/*.c)
  list(FILTER sources EXCLUDE REGEX "/luac?\\.c$")
  set(made ${CMAKE_BINARY_DIR}/dependencies/lua)
  # Debian's patched luaconf.h asks for it.
  file(CONFIGURE OUTPUT ${made}/lua5.4-deb-multiarch.h CONTENT "#define DEB_HOST_MULTIARCH \"\"\n")
  add_library(pageledger_lua STATIC EXCLUDE_FROM_ALL ${sources})
  target_include_directories(pageledger_lua SYSTEM PUBLIC ${folder}/src ${made})
  # Lua is written to compile as one unit, given these two names.
  set_target_properties(pageledger_lua PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                        EXPORT_COMPILE_COMMANDS OFF)
  target_compile_definitions(pageledger_lua PRIVATE LUA_CORE= LUA_LIB=)
  target_compile_options(pageledger_lua PRIVATE -w)
  if(NOT WIN32)
    target_compile_definitions(pageledger_lua PRIVATE LUA_USE_POSIX)
    target_link_libraries(pageledger_lua PRIVATE m)
  endif()
endfunction()

if(PAGELEDGER_LUA_SOURCE_DIR)
  pageledger_compile_lua(${PAGELEDGER_LUA_SOURCE_DIR})
  pageledger_add_runtime(lua pageledger_lua)
else()
  find_package(Lua 5.4 EXACT ${runtime_need})
  if(LUA_FOUND)
    pageledger_add_runtime(lua ${LUA_LIBRARIES})
    target_include_directories(runtime::lua INTERFACE ${LUA_INCLUDE_DIR})
  endif()
endif()

find_package(SQLite3 ${runtime_need})
if(SQLite3_FOUND)
  pageledger_add_runtime(sqlite SQLite::SQLite3)
endif()

# Neither of these has a CMake package in every distribution.
function(pageledger_find_runtime name header library)
  string(TOUPPER PAGELEDGER_${name} prefix)
  list(REMOVE_ITEM runtime_need QUIET)
  find_path(${prefix}_INCLUDE_DIR ${header} ${runtime_need})
  find_library(${prefix}_LIBRARY ${library} ${runtime_need})
  mark_as_advanced(${prefix}_INCLUDE_DIR ${prefix}_LIBRARY)
  if(${prefix}_INCLUDE_DIR AND ${prefix}_LIBRARY)
    pageledger_add_runtime(${name} ${${prefix}_LIBRARY})
    target_include_directories(runtime::${name} INTERFACE ${${prefix}_INCLUDE_DIR})
    set(PAGELEDGER_RUNTIMES ${PAGELEDGER_RUNTIMES} PARENT_SCOPE)
  endif()
endfunction()
pageledger_find_runtime(jemalloc jemalloc/jemalloc.h jemalloc)
pageledger_find_runtime(boost_context boost/context/fiber.hpp boost_context)

set(PAGELEDGER_MISSING_RUNTIMES lua sqlite jemalloc boost_context)
list(REMOVE_ITEM PAGELEDGER_MISSING_RUNTIMES "" ${PAGELEDGER_RUNTIMES})
foreach(name IN LISTS PAGELEDGER_MISSING_RUNTIMES)
  message(STATUS "There is no ${name} for this target: its adapter's example and tests are left out")
endforeach()

# For code that would overrun TSan's shadow stack: recursion without end, and Boost's fibers, whose
# switches TSan is not told of, so that it piles up the calls of them all.
if(PAGELEDGER_SANITIZE MATCHES thread)
  set(PAGELEDGER_DEEP_STACK_OPTIONS -fno-sanitize=thread)
endif()

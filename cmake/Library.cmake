# Links pageledger_objects twice: as the library that users get, and as pageledger_internal, which
# is always static so that the tests and the nmt command can reach what the other one hides.
add_library(pageledger)
add_library(pageledger::pageledger ALIAS pageledger)
add_library(pageledger_internal STATIC EXCLUDE_FROM_ALL)

foreach(library pageledger pageledger_internal)
  target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:pageledger_objects>)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${pageledger_SOURCE_DIR}/include>)
  target_compile_features(${library} PUBLIC cxx_std_20)
endforeach()

if(BUILD_SHARED_LIBS AND WIN32)
  target_compile_definitions(pageledger_objects PRIVATE PAGELEDGER_SHARED PAGELEDGER_BUILDING)
  target_compile_definitions(pageledger INTERFACE PAGELEDGER_SHARED)
endif()

if(BUILD_SHARED_LIBS AND NOT WIN32)
  set_target_properties(pageledger PROPERTIES
                        VERSION ${pageledger_VERSION} SOVERSION ${pageledger_VERSION_MAJOR}
                        LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/exports.map)
  # nodelete: thread-exit hooks, fork handlers and the listener outlive a dlclose.
  target_link_options(pageledger PRIVATE
                      LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map
                      LINKER:--as-needed,-Bsymbolic-functions,-z,nodelete)
endif()

add_executable(control_host host/host.cc)
pageledger_configure(control_host)
target_link_libraries(control_host PRIVATE pageledger::pageledger)
if(NOT MSVC)
  # The tests look for its lines, whatever the build's type.
  target_compile_options(control_host PRIVATE -g1)
endif()

pageledger_add_tests(control_tests)
pageledger_glob_sources(control_tests support.cc)
target_link_libraries(control_tests PRIVATE nmt_command)
add_dependencies(control_tests control_host nmt)
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "|" emulator)
target_compile_definitions(control_tests PRIVATE
                           CONTROL_HOST="$<TARGET_FILE:control_host>"
                           NMT_COMMAND="$<TARGET_FILE:nmt>"
                           EMULATOR="${emulator}")

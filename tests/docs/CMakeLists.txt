# The code in README.md and docs/, in one compiler run for each language. See extract.py.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
list(JOIN PAGELEDGER_MISSING_RUNTIMES , missing)
add_custom_command(OUTPUT blocks.c blocks.cc
                   COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/extract.py . "${missing}," ${pages}
                   DEPENDS extract.py ${pages} VERBATIM)

add_executable(docs_code main.cc blocks.c blocks.cc)
pageledger_configure(docs_code)
set_target_properties(docs_code PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF)
target_include_directories(docs_code PRIVATE .)
list(TRANSFORM PAGELEDGER_RUNTIMES PREPEND runtime:: OUTPUT_VARIABLE runtimes)
target_link_libraries(docs_code PRIVATE pageledger::pageledger ${runtimes})
if(NOT MSVC)
  # A fragment may stop short of using what it has made.
  set_source_files_properties(blocks.c blocks.cc PROPERTIES COMPILE_OPTIONS -Wno-unused)
endif()
pageledger_test_program(docs_test Programs docs_code)

add_test(NAME guarantees_test.Guarantees COMMAND ${Python3_EXECUTABLE} -B -m unittest guarantees_test
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

# A libFuzzer program for each <name>_fuzz.cc. It takes <name>.dict as its dictionary and the files
# of <name>_seeds/ as its first inputs, where those exist.
file(GLOB sources CONFIGURE_DEPENDS *_fuzz.cc)
if(NOT PAGELEDGER_FUZZ)
  # Still compiled, so that every configuration's warnings and lint cover them.
  add_library(fuzz_targets OBJECT ${sources})
  pageledger_configure_internal(fuzz_targets)
  return()
endif()

foreach(source IN LISTS sources)
  cmake_path(GET source STEM program)
  string(REGEX REPLACE "_fuzz\\.cc$" "" stem ${source})
  add_executable(${program} ${source})
  pageledger_configure_internal(${program})
  target_compile_options(${program} PRIVATE -fsanitize=fuzzer)
  target_link_options(${program} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(${program} PRIVATE pageledger_internal)

  set(arguments -seed=1 -runs=200000 -max_total_time=5 -timeout=60)
  if(EXISTS ${stem}.dict)
    list(APPEND arguments -dict=${stem}.dict)
  endif()
  # Named one by one: given a folder, libFuzzer would write what it finds into the source tree.
  file(GLOB seeds CONFIGURE_DEPENDS ${stem}_seeds/*)
  if(seeds)
    list(JOIN seeds "," seeds)
    list(APPEND arguments -seed_inputs=${seeds})
  endif()
  add_test(NAME ${program} COMMAND ${program} ${arguments})
endforeach()

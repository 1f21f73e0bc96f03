add_library(pageledger_capi OBJECT)
pageledger_glob_sources(pageledger_capi *.cc)
pageledger_configure_internal(pageledger_capi)
target_compile_definitions(pageledger_capi PRIVATE PAGELEDGER_VERSION_TEXT="${PROJECT_VERSION}")
# For stacks, in every type of build: a wrapper is one frame at most, with what it uses inlined, and
# a walk by frame pointers can step out of it.
if(NOT MSVC)
  target_compile_options(pageledger_capi PRIVATE -O2 SHELL:-fno-omit-frame-pointer)
endif()

pageledger_add_folders(. ${PAGELEDGER_PLATFORM})

# Only their headers: both libraries are opened at run time.
if(NOT WIN32)
  pageledger_find_headers(libunwind libunwind-common.h)
  pageledger_find_headers(libdw elfutils/libdw.h)
  target_link_libraries(pageledger_objects PRIVATE pageledger_libunwind pageledger_libdw)
endif()

pageledger_add_folders(. ${PAGELEDGER_PLATFORM})
if(WIN32)
  target_link_libraries(pageledger_objects PUBLIC advapi32)
endif()

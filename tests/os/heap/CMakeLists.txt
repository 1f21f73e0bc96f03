pageledger_add_tests(heap_tests block.cc estimate.cc fixture.cc model.cc sites.cc)
target_link_libraries(heap_tests PRIVATE pageledger_test_support)

pageledger_relink_on_loaded_mimalloc(heap_tests)
if(TARGET heap_tests_on_loaded_mimalloc)
  add_test(NAME heap_tests_on_loaded_mimalloc COMMAND heap_tests_on_loaded_mimalloc)
endif()

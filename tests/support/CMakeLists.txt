add_library(pageledger_test_support STATIC EXCLUDE_FROM_ALL)
pageledger_glob_sources(pageledger_test_support *.cc ${PAGELEDGER_PLATFORM}/*.cc)
pageledger_configure_internal(pageledger_test_support)
target_link_libraries(pageledger_test_support PUBLIC pageledger_internal GTest::gtest)

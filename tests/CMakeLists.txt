find_package(GTest REQUIRED)
include(GoogleTest)

# One test program from every *_test.cc of the calling folder and of its folder for this platform,
# and from any further sources.
function(pageledger_add_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *_test.cc ${PAGELEDGER_PLATFORM}/*.cc)
  add_executable(${name} ${sources} ${ARGN})
  pageledger_configure_internal(${name})
  target_link_libraries(${name} PRIVATE pageledger_internal absl::btree GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST)
endfunction()

file(GLOB_RECURSE lists CONFIGURE_DEPENDS */CMakeLists.txt)
list(REMOVE_ITEM lists ${CMAKE_CURRENT_LIST_FILE})
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

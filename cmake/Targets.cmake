if(WIN32)
  set(PAGELEDGER_PLATFORM windows)
else()
  set(PAGELEDGER_PLATFORM posix)
endif()

# Lets a target see the library's internal headers, and compiles it the way the library is.
function(pageledger_configure_internal target)
  target_include_directories(${target} BEFORE PRIVATE
                             ${pageledger_SOURCE_DIR} ${pageledger_SOURCE_DIR}/include)
  target_compile_features(${target} PRIVATE cxx_std_20)
  set_target_properties(${target} PROPERTIES
                        POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                        VISIBILITY_INLINES_HIDDEN ON UNITY_BUILD_MODE GROUP)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wconversion -Wshadow)
  if(WIN32)
    target_compile_definitions(${target} PRIVATE NOMINMAX WIN32_LEAN_AND_MEAN _WIN32_WINNT=0x0A00)
  endif()
endfunction()

# Adds the sources of folders to the library. In a unity build each folder is one unit.
function(pageledger_add_folders)
  foreach(folder IN LISTS ARGN)
    file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/*.cc)
    target_sources(pageledger_objects PRIVATE ${sources})
  endforeach()
endfunction()

# Adds each folder just below the calling one that has a CMakeLists.txt.
function(pageledger_add_subfolders)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

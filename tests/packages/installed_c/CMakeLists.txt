# Someone's project that knows nothing of C++, and finds an installed pageledger.
cmake_minimum_required(VERSION 3.22)
project(installed_c C)

find_package(pageledger CONFIG REQUIRED)
set(CMAKE_C_STANDARD 11)
add_executable(plain ../programs/plain.c)
target_link_libraries(plain PRIVATE pageledger::pageledger)

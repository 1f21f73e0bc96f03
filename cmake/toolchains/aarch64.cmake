# Linux on 64-bit ARM, run under qemu. `scripts/setup aarch64` brings what it names.
# QEMU_PAGESIZE=65536 in the environment gives the programs 64 KiB pages.
include(${CMAKE_CURRENT_LIST_DIR}/cache.cmake)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

set(arm64 ${pageledger_cache}/arm64)
set(arm64_libraries ${arm64}/usr/lib/aarch64-linux-gnu:${arm64}/lib/aarch64-linux-gnu)
list(APPEND CMAKE_FIND_ROOT_PATH ${arm64})
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES ${arm64}/usr/include/aarch64-linux-gnu)
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${CMAKE_C_STANDARD_INCLUDE_DIRECTORIES})
set(CMAKE_EXE_LINKER_FLAGS_INIT -Wl,-rpath-link,${arm64_libraries})

# With 64 KiB pages, qemu 7.2 faults on SVE reads of the loader's last page. The standard's cipher
# for pointer authentication is slow to emulate. qemu's translator uses GLib's slice allocator,
# whose lock a fork may copy while another thread holds it; malloc is safe there.
set(CMAKE_CROSSCOMPILING_EMULATOR
    env G_SLICE=always-malloc
    qemu-aarch64 -cpu max,sve=off,pauth-impdef=on -L /usr/aarch64-linux-gnu
    -E LD_LIBRARY_PATH=${arm64_libraries})

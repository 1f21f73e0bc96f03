// The real system, without the library in between. Any thread may use all of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>

#include "pageledger/os/capabilities.h"
#include "pageledger/os/inspect.h"
#include "pageledger/os/shared_memory.h"
#include "pageledger/os/stack.h"

namespace pageledger::test {

struct Fault {
  const void* address = nullptr;
  std::optional<os::Guard> guard;  // what os::find_guard told the fault handler
};

// Runs `action`, and abandons it without unwinding if it faults.
std::optional<Fault> catch_fault(void (*action)(void*), void* argument);

// Whether the kernel has anything at the address, be it only reserved.
bool kernel_holds(const void* address);
bool is_resident(const void* page);

// Whether this is qemu, which ignores most advice and the limits on memory.
bool is_emulated();
// Then figures that the kernel gives in pages, such as RSS, are off.
inline bool emulates_larger_pages() { return is_emulated() && os::page_size() != 4096; }
// qemu's /proc/self/maps cannot tell which pages are executable, and leaves some mappings out.
bool is_emulators_mistake(const os::Mismatch& mismatch);

// Writable pages that the library does not know of.
std::byte* map_foreign(std::size_t size);
void unmap_foreign(std::byte* address, std::size_t size);

// errno, and on Windows GetLastError too.
void set_last_error(int value);
bool last_error_is(int value);

// The process's open descriptors or handles.
std::size_t count_open_handles();

class OpenFile {
 public:
  OpenFile(const std::filesystem::path& path, bool for_writing);
  ~OpenFile();
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  os::NativeHandle handle() const { return handle_; }

 private:
  os::NativeHandle handle_;
};

}  // namespace pageledger::test

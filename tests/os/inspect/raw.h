// The system's own calls, made behind the library's back. posix/ and windows/ implement them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace pageledger::test::raw {

// Readable and writable. The addresses must be free.
std::byte* map_at(void* address, std::size_t size);
void make_read_only(void* address, std::size_t size);
// Both take reserved pages from one state to the other.
void commit(void* address, std::size_t size);
void uncommit(void* address, std::size_t size);

// What the system bills the process for.
std::uint64_t rss();

// Whether reading a fresh page gives the process memory that is billed to it, or seems to.
extern const bool reading_takes_memory;

}  // namespace pageledger::test::raw

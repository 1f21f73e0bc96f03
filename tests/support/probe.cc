#include "tests/support/probe.h"

#include <array>
#include <cstdint>
#include <cstring>

#include "base/compiler.h"
#include "base/range.h"
#include "pageledger/nmt/regions.h"
#include "pageledger/os/pages.h"
#include "tests/support/results.h"
#include "tests/support/sizes.h"

namespace pageledger::test {
namespace {

struct Touch {
  volatile char* address;
  char value;
};

PAGELEDGER_NO_SANITIZE void load_byte(void* argument) {
  auto* touch = static_cast<Touch*>(argument);
  touch->value = *touch->address;
}

PAGELEDGER_NO_SANITIZE void store_byte(void* argument) {
  auto* touch = static_cast<Touch*>(argument);
  *touch->address = touch->value;
}

Touch touch_of(const void* address, char value = 0) {
  return {static_cast<char*>(const_cast<void*>(address)), value};
}

template <class Byte, class Draw>
std::string picture(Byte* address, std::size_t page_count, Draw draw) {
  std::string text;
  for (std::size_t i = 0; i < page_count; ++i) text += draw(address + pages(i));
  return text;
}

// UBSan reads the bytes just before a function that is called through a pointer.
constexpr std::size_t function_offset = 64;

}  // namespace

std::optional<char> try_read(const void* address) {
  Touch touch = touch_of(address);
  if (catch_fault(load_byte, &touch)) return std::nullopt;
  return touch.value;
}

bool try_write(void* address, char value) {
  Touch touch = touch_of(address, value);
  return !catch_fault(store_byte, &touch);
}

std::optional<Fault> fault_of_reading(const void* address) {
  Touch touch = touch_of(address);
  return catch_fault(load_byte, &touch);
}

void write_marks(std::byte* address, std::string_view marks) {
  for (const char mark : marks) {
    if (mark != '-') std::memset(address, mark, pages(1));
    address += pages(1);
  }
}

std::string marks(const std::byte* address, std::size_t page_count) {
  return picture(address, page_count, [](const std::byte* page) {
    const std::optional<char> first = try_read(page);
    if (!first) return '-';
    if (std::memcmp(page, page + 1, pages(1) - 1) != 0) return '?';
    return *first == 0 ? '0' : *first;
  });
}

std::string access_of(std::byte* address, std::size_t page_count) {
  return picture(address, page_count, [](std::byte* page) {
    const std::optional<char> first = try_read(page);
    if (!first) return '-';
    return try_write(page, *first) ? 'w' : 'r';
  });
}

std::string tracked(const std::byte* address, std::size_t page_count) {
  return picture(address, page_count, [](const std::byte* page) {
    const std::optional<nmt::Region> region = nmt::find_region(page);
    if (!region) return '.';
    const auto piece = nmt::next_committed_piece(*region, base::address_of(page));
    return piece && piece->base == base::address_of(page) ? 'C' : 'R';
  });
}

std::string residency(const std::byte* address, std::size_t page_count) {
  return picture(address, page_count,
                 [](const std::byte* page) { return is_resident(page) ? '#' : '.'; });
}

void write_function(std::byte* page, unsigned char value) {
#if defined(__aarch64__) || defined(_M_ARM64)
  const std::array<std::uint32_t, 2> code = {0x52800000U | std::uint32_t{value} << 5,  // mov w0
                                             0xd65f03c0U};                             // ret
#else
  const std::array<unsigned char, 6> code = {0xb8, value, 0, 0, 0,  // mov eax
                                             0xc3};                 // ret
#endif
  std::memcpy(page + function_offset, code.data(), sizeof code);
}

std::optional<int> call_function(std::byte* page) {
  struct Call {
    int (*function)();
    int result;
  } call = {reinterpret_cast<int (*)()>(page + function_offset), 0};
  os::flush_instruction_cache(page + function_offset, 8);
  const auto run = [](void* argument) {
    auto* pending = static_cast<Call*>(argument);
    pending->result = pending->function();
  };
  if (catch_fault(run, &call)) return std::nullopt;
  return call.result;
}

std::byte* free_space() {
  // Systems fill a hole from one end or the other, so its middle stays free.
  std::byte* hole = must(os::reserve(768 * mib, nmt::tag("Free space")));
  must(os::release(hole, 768 * mib));
  return base::pointer_to(base::align_up(base::address_of(hole) + 256 * mib, 16 * mib));
}

}  // namespace pageledger::test

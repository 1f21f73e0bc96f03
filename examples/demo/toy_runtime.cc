#include "toy_runtime.h"

#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <string>

#include "must.h"

namespace demo {
namespace {

constexpr std::size_t megabyte = std::size_t{1} << 20;

void show_pages(nmt::Tag tag, const std::string& step) {
  const nmt::Usage usage = nmt::usage(tag);
  std::printf("  %-30s %-9s  reserved %6" PRIu64 " KB   committed %5" PRIu64 " KB\n", step.c_str(),
              tag.name().data(), usage.reserved / 1024, usage.committed / 1024);
}

auto machine_code_to_add(std::uint8_t addend) {
#if defined(__aarch64__) || defined(_M_ARM64)
  // add w0, w0, #addend; ret
  return std::array<std::uint32_t, 2>{0x11000000U | std::uint32_t{addend} << 10, 0xd65f03c0U};
#elif defined(_WIN64)
  // lea eax, [rcx + addend]; ret
  return std::array<std::uint8_t, 7>{0x8d, 0x81, addend, 0, 0, 0, 0xc3};
#else
  // lea eax, [rdi + addend]; ret
  return std::array<std::uint8_t, 7>{0x8d, 0x87, addend, 0, 0, 0, 0xc3};
#endif
}

}  // namespace

ToyRuntime::ToyRuntime()
    : heap_(must("reserve the heap", os::Reservation::create(256 * megabyte, heap_tag_))),
      code_(must("reserve the code area", os::Reservation::create(megabyte, code_tag_))),
      stack_(must("allocate the stack", os::allocate_stack(megabyte / 4, stack_tag_))) {
  show_pages(heap_tag_, "reserved a heap");
}

void ToyRuntime::resize_heap(std::size_t size) {
  const bool grows = size > heap_size_;
  if (grows) {
    must("grow the heap", os::commit(heap_.data() + heap_size_, size - heap_size_));
    std::memset(heap_.data() + heap_size_, 1, size - heap_size_);
  } else {
    must("shrink the heap", os::uncommit(heap_.data() + size, heap_size_ - size));
  }
  heap_size_ = size;
  show_pages(heap_tag_,
             (grows ? "grew it to " : "shrank it to ") + std::to_string(size / megabyte) + " MB");
}

void ToyRuntime::compile_and_call(std::uint8_t addend, int x) {
  const auto code = machine_code_to_add(addend);
  // Not at the page's start: UBSan looks for a signature in front of any function that is called.
  std::byte* entry = code_.data() + 16;
  must("commit a page of code", os::commit(code_.data(), os::page_size()));
  std::memcpy(entry, code.data(), sizeof code);
  must("make it executable", os::protect(code_.data(), os::page_size(), os::Access::read_execute));
  os::flush_instruction_cache(entry, sizeof code);
  const int sum = reinterpret_cast<int (*)(int)>(entry)(x);
  show_pages(code_tag_, "compiled and ran " + std::to_string(x) + " + " + std::to_string(addend) +
                            " = " + std::to_string(sum));
}

void ToyRuntime::fill_stack() {
  const os::StackBounds bounds = stack_.bounds();
  std::memset(bounds.low, 1, bounds.size());
  show_pages(stack_tag_, "filled a guarded stack");
  const auto guard = os::find_guard(bounds.low - 1);
  if (!guard) throw std::runtime_error("the stack has no guard");
  std::printf("    one more push would hit the guard of \"%s\"\n", guard->tag.name().data());
}

}  // namespace demo

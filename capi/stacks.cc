#include "base/range.h"
#include "capi/wrapper.h"
#include "pageledger/os/stack.h"

namespace {

pageledger_status write_stack(os::StackBounds bounds, std::size_t guard_size,
                              pageledger_stack* result) noexcept {
  return capi::write_struct({sizeof *result, bounds.low, bounds.high, guard_size}, result);
}

}  // namespace

pageledger_status pageledger_create_stack_guard_pages(void* address, size_t size) {
  return capi::status_of(os::create_stack_guard_pages(address, size));
}

pageledger_status pageledger_remove_stack_guard_pages(void* address, size_t size) {
  return capi::status_of(os::remove_stack_guard_pages(address, size));
}

pageledger_status pageledger_find_guard(const void* address, pageledger_guard* result) {
  if (const auto checked = capi::check_result(result); checked.code) return checked;
  const std::optional<os::Guard> guard = os::find_guard(address);
  if (!guard) return capi::refusal(PAGELEDGER_NOT_RESERVED, "no guard holds the address");
  return capi::write_struct({sizeof *result, guard->base, guard->size, capi::to_c(guard->tag), 0},
                            result);
}

PAGELEDGER_WRAPPER pageledger_status pageledger_allocate_stack(size_t size, size_t guard_size,
                                                               pageledger_tag tag,
                                                               pageledger_stack* result) {
  if (const auto checked = capi::check_result(result); checked.code) return checked;
  os::Result<os::Stack> stack = os::allocate_stack(size, capi::from_c(tag), {guard_size});
  if (!stack) return capi::status_of(stack);
  const pageledger_status written = write_stack(stack->bounds(), stack->guard_size(), result);
  stack->pages().detach();
  return written;
}

pageledger_status pageledger_release_stack(const pageledger_stack* stack) {
  namespace base = pageledger::base;
  pageledger_stack given;
  if (const auto read = capi::read_struct(stack, given); read.code) return read;
  const std::uintptr_t start = base::address_of(given.low) - given.guard_size;
  return pageledger_release(base::pointer_to(start), base::address_of(given.high) - start);
}

pageledger_status pageledger_thread_stack(pageledger_stack* result) {
  const os::Result<os::StackBounds> bounds = os::thread_stack();
  return bounds ? write_stack(*bounds, 0, result) : capi::status_of(bounds);
}

PAGELEDGER_WRAPPER pageledger_status pageledger_register_thread_stack(pageledger_tag tag) {
  return capi::status_of(os::register_thread_stack(capi::from_c(tag)));
}

void pageledger_unregister_thread_stack() { os::unregister_thread_stack(); }

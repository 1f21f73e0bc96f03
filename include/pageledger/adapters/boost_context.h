// Boost.Context's fibers on guarded stacks.
//
//   const pageledger::adapters::FiberStacks stacks(nmt::tag("Fibers"), 64 * 1024);
//   boost::context::fiber fiber(std::allocator_arg, stacks, body);
#pragma once

#include <boost/context/stack_context.hpp>
#include <boost/throw_exception.hpp>
#include <cstddef>
#include <new>

#include "pageledger/nmt/tag.h"
#include "pageledger/os/capabilities.h"
#include "pageledger/os/pages.h"
#include "pageledger/os/result.h"
#include "pageledger/os/stack.h"

namespace pageledger::adapters {

// What Boost's own allocators throw, with the cause.
class StackRefused : public std::bad_alloc {
 public:
  explicit StackRefused(const os::Error& error) noexcept : error_(error) {}

  const char* what() const noexcept override { return error_.what; }
  const os::Error& error() const noexcept { return error_; }

 private:
  os::Error error_;
};

// A StackAllocator. Each stack is an os::allocate_stack, so os::find_guard names the tag of a fiber
// that overflows.
class FiberStacks {
 public:
  FiberStacks(nmt::Tag tag, std::size_t size, const os::StackOptions& options = {}) noexcept
      : tag_(tag), size_(size), options_(options) {}

  // Throws StackRefused.
  boost::context::stack_context allocate() const {
    os::Result<os::Stack> stack = os::allocate_stack(size_, tag_, options_);
    if (!stack) boost::throw_exception(StackRefused(stack.error()));
    boost::context::stack_context context;
    // Without the guard: on Windows this becomes the stack's limit, above which a large frame does
    // not probe its pages, and so could step over the guard.
    context.size = stack->bounds().size();
    context.sp = stack->bounds().high;
    stack->pages().detach();
    return context;
  }

  void deallocate(boost::context::stack_context& context) const noexcept {
    const std::size_t page = os::page_size();
    const std::size_t size = context.size + (options_.guard_size + page - 1) / page * page;
    // Boost takes no answer. What the system would not release stays in the tag's figures.
    static_cast<void>(os::release(static_cast<std::byte*>(context.sp) - size, size));
  }

 private:
  nmt::Tag tag_;
  std::size_t size_;
  os::StackOptions options_;
};

}  // namespace pageledger::adapters

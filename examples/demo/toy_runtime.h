// The three things that most runtimes ask of the system: a heap, code and a stack.
#pragma once

#include <os/os.h>

#include <cstddef>
#include <cstdint>

namespace demo {

// Each call prints its tag's figures, and throws std::runtime_error if it is refused.
class ToyRuntime {
 public:
  ToyRuntime();

  // Commits or uncommits the heap's end, and fills what is new.
  void resize_heap(std::size_t size);
  // Writes machine code for x + addend, makes it executable, and calls it.
  void compile_and_call(std::uint8_t addend, int x);
  // Fills the stack, and asks whose guard lies just past its end.
  void fill_stack();

 private:
  nmt::Tag heap_tag_ = nmt::tag("Toy heap");
  nmt::Tag code_tag_ = nmt::tag("Toy code");
  nmt::Tag stack_tag_ = nmt::tag("Toy stack");
  os::Reservation heap_;
  std::size_t heap_size_ = 0;
  os::Reservation code_;
  os::Stack stack_;
};

}  // namespace demo

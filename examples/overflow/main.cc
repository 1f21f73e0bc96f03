// Catches a real stack overflow, and names the thread whose guard was hit.
#include <os/os.h>

#include <cstdio>
#include <thread>

#include "handler.h"
#include "recurse.h"

namespace {

void run_parser() {
  if (!name_stack_overflows()) {
    std::fputs("the fault handler could not be installed\n", stderr);
  } else if (const os::Status status = os::register_thread_stack(nmt::tag("Parser")); !status) {
    std::fprintf(stderr, "%s\n", status.error().what);
  } else {
    recurse_for_ever();
  }
}

}  // namespace

int main() {
  std::thread(run_parser).join();
  return 1;
}

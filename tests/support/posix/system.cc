#include "tests/support/system.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csetjmp>
#include <csignal>
#include <system_error>

#include "base/range.h"
#include "tests/support/sizes.h"

namespace pageledger::test {
namespace {

struct FaultTrap {
  sigjmp_buf exit;
  std::optional<Fault> fault;
};

thread_local FaultTrap* armed_trap = nullptr;
struct sigaction earlier_segv_action, earlier_bus_action;

void on_fault(int signal, siginfo_t* info, void* /*context*/) {
  if (armed_trap == nullptr) {
    // A real crash: it happens again on return, and goes to whoever had the signal before.
    sigaction(signal, signal == SIGSEGV ? &earlier_segv_action : &earlier_bus_action, nullptr);
    return;
  }
  armed_trap->fault = Fault{info->si_addr, os::find_guard(info->si_addr)};
  siglongjmp(armed_trap->exit, 1);
}

bool install_fault_handler() {
  struct sigaction action = {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  return sigaction(SIGSEGV, &action, &earlier_segv_action) == 0 &&
         sigaction(SIGBUS, &action, &earlier_bus_action) == 0;
}

[[noreturn]] void throw_errno(const char* call) {
  throw std::system_error(errno, std::generic_category(), call);
}

}  // namespace

std::optional<Fault> catch_fault(void (*action)(void*), void* argument) {
  static const bool installed = install_fault_handler();
  if (!installed) throw_errno("sigaction");
  FaultTrap trap;
  armed_trap = &trap;
  if (sigsetjmp(trap.exit, 1) == 0) action(argument);
  return std::exchange(armed_trap, nullptr)->fault;
}

bool kernel_holds(const void* address) {
  // It touches nothing, and fails only where nothing is mapped.
  return msync(base::pointer_to(base::align_down(base::address_of(address), pages(1))), pages(1),
               MS_ASYNC) == 0;
}

bool is_resident(const void* page) {
  std::array<unsigned char, 64> states{};  // qemu writes one for each of the host's pages
  return mincore(const_cast<void*>(page), pages(1), states.data()) == 0 && (states[0] & 1) != 0;
}

bool is_emulated() {
  constexpr int unknown_advice = -1;
  return madvise(nullptr, 0, unknown_advice) == 0;
}

bool is_emulators_mistake(const os::Mismatch& mismatch) {
  if (!is_emulated()) return false;
  if (mismatch.what.ends_with("not mapped in the kernel")) {
    return kernel_holds(base::pointer_to(mismatch.base));
  }
  return mismatch.what.find("execute") != std::string::npos;
}

std::byte* map_foreign(std::size_t size) {
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw_errno("mmap");
  return static_cast<std::byte*>(address);
}

void unmap_foreign(std::byte* address, std::size_t size) { munmap(address, size); }

void set_last_error(int value) { errno = value; }
bool last_error_is(int value) { return errno == value; }

std::size_t count_open_handles() {
  return static_cast<std::size_t>(
      std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}));
}

OpenFile::OpenFile(const std::filesystem::path& path, bool for_writing)
    : handle_(open(path.c_str(), (for_writing ? O_RDWR : O_RDONLY) | O_CLOEXEC)) {
  if (handle_ < 0) throw_errno("open");
}

OpenFile::~OpenFile() { close(handle_); }

}  // namespace pageledger::test

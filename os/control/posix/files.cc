#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "os/control/pd.h"

namespace pageledger::os::control {

std::string_view pd_working_directory(std::span<char, max_directory_size> buffer) noexcept {
  // Where the kernel has no answer, glibc's getcwd walks the directories, and allocates.
  const bool known = syscall(SYS_getcwd, buffer.data(), buffer.size()) > 0 && buffer[0] == '/';
  return known ? buffer.data() : "";
}

std::error_code pd_write_file(const std::filesystem::path& file, std::string_view bytes,
                              Opening opening) noexcept {
  const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY |
                    (opening == Opening::create_new ? O_EXCL : O_TRUNC);
  const int descriptor = open(file.c_str(), flags, 0666);
  if (descriptor < 0) return {errno, std::generic_category()};
  int problem = 0;
  while (problem == 0 && !bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno != EINTR) {
      problem = errno;
    }
  }
  // A network file system may tell of a full disk only here.
  if (close(descriptor) != 0 && problem == 0) problem = errno;
  return {problem, std::generic_category()};
}

}  // namespace pageledger::os::control

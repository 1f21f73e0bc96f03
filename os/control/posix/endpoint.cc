#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "base/system.h"
#include "os/control/pd.h"
#include "os/control/posix/socket.h"
#include "os/control/posix/socket_file.h"

namespace pageledger::os::control {
namespace {

class SocketEndpoint final : public Endpoint {
 public:
  SocketEndpoint(Socket listening, Socket bell, Socket bell_pull, std::string path) noexcept
      : listening_(std::move(listening)),
        bell_(std::move(bell)),
        bell_pull_(std::move(bell_pull)),
        path_(std::move(path)) {}

  std::unique_ptr<Channel> accept() override {
    const int descriptor =
        accept4(listening_.descriptor(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    starved_ = descriptor < 0 && errno != EAGAIN;
    Socket client(descriptor);
    const std::optional<ucred> peer = client.peer();
    if (!peer || (peer->uid != geteuid() && peer->uid != 0)) return nullptr;
    return std::make_unique<SocketChannel>(std::move(client));
  }

  bool wait(std::span<Channel* const> clients,
            std::optional<std::chrono::milliseconds> timeout) noexcept override {
    std::array<pollfd, 2 + max_clients> events{
        {{bell_.descriptor(), POLLIN, 0}, {listening_.descriptor(), POLLIN, 0}}};
    if (events[0].fd < 0 || events[1].fd < 0) return false;
    if (starved_) {
      // Without a free descriptor the client stays in the queue, and poll would never sleep.
      events[1].fd = -1;
      timeout = std::min(starved_pause, timeout.value_or(starved_pause));
    }
    nfds_t count = 2;
    for (const Channel* client : clients) {
      events[count++] = static_cast<const SocketChannel*>(client)->awaited();
    }
    poll(events.data(), count, timeout ? static_cast<int>(timeout->count()) : -1);
    return events[0].revents == 0;
  }

  bool intact() const noexcept override {
    return listening_.descriptor() >= 0 && bell_.descriptor() >= 0 && bell_pull_.descriptor() >= 0;
  }

  void withdraw() noexcept override {
    // A child that no fork handler has seen must leave its parent's socket alone.
    if (getpid() != owner_) return;
    unlink(path_.c_str());
    shutdown(bell_pull_.descriptor(), SHUT_RDWR);
  }

 private:
  Socket listening_;
  Socket bell_;  // wakes `wait`
  Socket bell_pull_;
  std::string path_;
  pid_t owner_ = getpid();
  bool starved_ = false;
};

// The command finds the path in the kernel's table of sockets, so it needs no TMPDIR of its own.
std::string_view temporary_directory() noexcept {
  constexpr std::size_t room =
      sizeof(sockaddr_un::sun_path) - sizeof "/pageledger-4294967295/4194304.sock";
  const std::string_view chosen = base::environment_variable("TMPDIR", {}).value_or("");
  return chosen.starts_with('/') && chosen.size() <= room ? chosen : "/tmp";
}

Error socket_error() noexcept {
  return {Errc::io, errno, "cannot open a socket for the control endpoint"};
}

}  // namespace

Result<std::unique_ptr<Endpoint>> pd_open_endpoint() {
  std::array<int, 2> pair{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair.data()) != 0) return socket_error();
  Socket bell(pair[0]);
  Socket bell_pull(pair[1]);
  Socket listening = Socket::open();
  if (bell.descriptor() < 0 || bell_pull.descriptor() < 0 || listening.descriptor() < 0) {
    return socket_error();
  }

  auto path = bind_in_private_directory(listening, temporary_directory());
  if (!path) return path.error();
  if (::listen(listening.descriptor(), SOMAXCONN) != 0) {
    const Error error = socket_error();
    unlink(path->c_str());
    return error;
  }
  return std::unique_ptr<Endpoint>(std::make_unique<SocketEndpoint>(
      std::move(listening), std::move(bell), std::move(bell_pull), std::move(*path)));
}

}  // namespace pageledger::os::control

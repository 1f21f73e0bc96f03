#include "os/control/server.h"

#include <algorithm>
#include <array>
#include <exception>
#include <utility>
#include <vector>

namespace pageledger::os::control {
namespace {

using Clock = std::chrono::steady_clock;
using ReadState = MessageReader::State;

struct Client {
  enum class Phase : std::uint8_t {
    asking,
    queued,
    receiving,
    // Hanging up first could take the reply away from one that is still sending.
    leaving,
    gone,
  };

  std::unique_ptr<Channel> channel;
  Clock::time_point deadline;
  Phase phase = Phase::asking;
  MessageReader request{max_request_size};
  std::string reply = {};
  std::size_t sent = 0;
};
using Phase = Client::Phase;

class Server {
 public:
  Server(Endpoint& endpoint, const Answer& answer, const Patience& patience) noexcept
      : endpoint_(endpoint), answer_(answer), patience_(patience) {}

  void take_turn() {
    admit();
    for (Client& client : clients_) {
      if (client.phase == Phase::queued) reply_to(client);
      // The transfer comes first: time spent on another's answer is not this one's fault.
      transfer(client);
      if (client.phase != Phase::queued && Clock::now() >= client.deadline) {
        client.phase = Phase::gone;
      }
    }
    std::erase_if(clients_, [](const Client& client) { return client.phase == Phase::gone; });
  }

  bool wait() noexcept {
    std::array<Channel*, max_clients> channels{};
    std::size_t count = 0;
    std::optional<std::chrono::milliseconds> timeout;
    for (const Client& client : clients_) {
      auto left = std::chrono::ceil<std::chrono::milliseconds>(client.deadline - Clock::now());
      if (client.phase == Phase::queued) {
        left = crowded() ? patience_.when_crowded / 4 : std::chrono::milliseconds(0);
      } else {
        channels[count++] = client.channel.get();
      }
      timeout = std::max(std::chrono::milliseconds(0), std::min(left, timeout.value_or(left)));
    }
    return endpoint_.wait({channels.data(), count}, timeout);
  }

  void drop_clients() noexcept { clients_.clear(); }

 private:
  void admit() {
    std::unique_ptr<Channel> channel = endpoint_.accept();
    if (channel == nullptr) return;
    if (clients_.size() == max_clients) {
      const auto idle = std::find_if(clients_.begin(), clients_.end(), [](const Client& client) {
        return client.phase == Phase::asking || client.phase == Phase::leaving;
      });
      clients_.erase(idle == clients_.end() ? clients_.begin() : idle);
    }
    clients_.push_back({std::move(channel), Clock::now() + patience_.for_request});
  }

  void transfer(Client& client) const {
    while (client.phase == Phase::receiving) {
      const std::string_view reply = client.reply;
      const auto sent = client.channel->write(reply.substr(client.sent));
      if (!sent) client.phase = Phase::gone;
      if (sent.value_or(0) == 0) return;
      client.sent += *sent;
      if (client.sent < client.reply.size()) continue;
      std::string().swap(client.reply);
      client.phase = Phase::leaving;
      client.deadline = Clock::now() + patience_.for_request;
    }
    if (client.phase == Phase::queued) return;
    // Enough for any request, and bounded, so that one that never stops sending only has its turn.
    std::array<char, 4096> buffer{};
    for (std::size_t piece = 0; piece <= max_request_size / buffer.size(); ++piece) {
      const auto size = client.channel->read(buffer);
      if (!size) client.phase = Phase::gone;
      if (size.value_or(0) == 0) return;
      if (client.phase == Phase::asking &&
          client.request.feed({buffer.data(), *size}) != ReadState::incomplete) {
        client.phase = Phase::queued;
        return;
      }
    }
  }

  bool crowded() const noexcept {
    std::size_t bytes = 0;
    for (const Client& client : clients_) bytes += client.reply.size();
    return bytes > patience_.reply_bytes;
  }

  void reply_to(Client& client) {
    if (crowded()) {
      Client& largest = *std::max_element(
          clients_.begin(), clients_.end(),
          [](const Client& a, const Client& b) { return a.reply.size() < b.reply.size(); });
      largest.deadline = std::min(largest.deadline, Clock::now() + patience_.when_crowded);
      return;
    }
    client.reply = encode(message_for(client.request));
    client.phase = Phase::receiving;
    client.deadline = Clock::now() + patience_.for_reply;
  }

  Message message_for(MessageReader& request) const {
    switch (request.state()) {
      case ReadState::complete:
        try {
          return answer_(request.message());
        } catch (const std::exception& failure) {
          return refusal(std::string("the process could not prepare its answer: ") +
                         failure.what());
        }
      case ReadState::too_long:
        return refusal("the request is longer than 64 KiB");
      case ReadState::other_version:
        return refusal("the process speaks version 1 of the protocol");
      default:
        return refusal("the request is not one of the nmt command's");
    }
  }

  Endpoint& endpoint_;
  const Answer& answer_;
  const Patience& patience_;
  std::vector<Client> clients_;  // oldest first
};

}  // namespace

void serve(Endpoint& endpoint, const Answer& answer, const Patience& patience) noexcept {
  Server server(endpoint, answer, patience);
  do {
    try {
      server.take_turn();
    } catch (const std::bad_alloc&) {
      server.drop_clients();
    }
  } while (server.wait());
}

}  // namespace pageledger::os::control

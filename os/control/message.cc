#include "os/control/message.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace pageledger::os::control {
namespace {

constexpr std::string_view protocol_family = "pageledger/";
constexpr std::string_view protocol = "pageledger/1 ";
constexpr std::size_t max_first_line = 80;

}  // namespace

std::string encode(Message message) {
  message.body.insert(
      0, std::string(protocol) + message.verb + ' ' + std::to_string(message.body.size()) + '\n');
  return std::move(message.body);
}

MessageReader::State MessageReader::feed(std::string_view bytes) {
  for (; state_ == State::incomplete && !first_line_.ends_with('\n'); bytes.remove_prefix(1)) {
    if (bytes.empty()) return state_;
    first_line_ += bytes.front();
    if (bytes.front() == '\n') {
      state_ = read_first_line();
    } else if (first_line_.size() == max_first_line) {
      state_ = State::malformed;
    }
  }
  if (state_ != State::incomplete) return state_;
  message_.body += bytes.substr(0, body_size_ - message_.body.size());
  if (message_.body.size() == body_size_) state_ = State::complete;
  return state_;
}

MessageReader::State MessageReader::read_first_line() {
  std::string_view line = first_line_;
  if (!line.starts_with(protocol)) {
    return line.starts_with(protocol_family) ? State::other_version : State::malformed;
  }
  line.remove_prefix(protocol.size());
  const std::size_t space = line.find(' ');
  if (space == 0 || space == std::string_view::npos) return State::malformed;
  message_.verb = line.substr(0, space);

  const char* newline = &line.back();
  const auto [end, problem] = std::from_chars(&line[space + 1], newline, body_size_);
  if (end != newline || problem == std::errc::invalid_argument) return State::malformed;
  const std::size_t room = max_size_ - std::min(max_size_, first_line_.size());
  return problem != std::errc{} || body_size_ > room ? State::too_long : State::incomplete;
}

}  // namespace pageledger::os::control

#include "base/message.h"

#include <new>

#include "base/lock.h"
#include "base/pool.h"

namespace pageledger::base {
namespace {

// Its text follows it.
struct Message {
  const Message* next;
  std::string_view text;
};

constinit const Message* messages = nullptr;
constinit std::size_t message_budget = std::size_t{1} << 20;

}  // namespace

const char* lasting_message(std::string_view text, const char* fallback) noexcept {
  const Hold hold(LockId::messages);
  for (const Message* message = messages; message != nullptr; message = message->next) {
    if (message->text == text) return message->text.data();
  }
  const std::size_t size = sizeof(Message) + text.size() + 1;
  void* block = size <= message_budget ? own_allocate(size) : nullptr;
  if (block == nullptr) return fallback;
  message_budget -= size;
  char* copy = static_cast<char*>(block) + sizeof(Message);
  copy[text.copy(copy, text.size())] = '\0';
  messages = new (block) Message{messages, {copy, text.size()}};
  return copy;
}

}  // namespace pageledger::base

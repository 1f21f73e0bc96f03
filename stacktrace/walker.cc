#include "stacktrace/walker.h"

#include <array>
#include <bit>

#include "base/lock.h"
#include "base/range.h"
#include "base/system.h"
#include "base/thread_words.h"
#include "pageledger/nmt/unwind.h"
#include "stacktrace/native.h"
#include "stacktrace/runtime_frame.h"
#include "stacktrace/wrappers.h"

namespace pageledger::stacktrace {
namespace {

// A sequence lock, so that a function never meets another walker's context.
class ProcessWalker {
 public:
  // No walker while it is being changed: a reader never waits.
  nmt::StackWalker load() const noexcept {
    const std::uint64_t version = version_;
    const nmt::StackWalker walker{walk_, context_};
    return version % 2 == 0 && version == version_ ? walker : nmt::StackWalker{};
  }

  nmt::StackWalker exchange(nmt::StackWalker walker) noexcept {
    const base::Hold hold(base::LockId::depot);
    ++version_;
    const nmt::StackWalker before{walk_.exchange(walker.walk), context_.exchange(walker.context)};
    ++version_;
    return before;
  }

 private:
  std::atomic<std::uint64_t> version_ = 0;
  std::atomic<decltype(nmt::StackWalker::walk)> walk_ = nullptr;
  std::atomic<void*> context_ = nullptr;
};

constinit ProcessWalker process_walker;

// Every StackBuilder is one of these.
class Builder final : public nmt::StackBuilder {
 public:
  Builder(Unwinder unwinder, Caller caller, std::span<Frame> frames) noexcept
      : unwinder_(unwinder), caller_(caller), frames_(frames) {}

  static Builder& of(nmt::StackBuilder& builder) noexcept { return static_cast<Builder&>(builder); }

  std::size_t size() const noexcept { return size_; }
  bool has_room() const noexcept { return size_ < frames_.size(); }
  void add(Frame frame) noexcept { frames_[size_++] = frame; }

  std::span<const Frame> native() noexcept {
    if (native_size_ == 0) {
      native_size_ = walk_past_wrapper(unwinder_, caller_, {native_.data(), frames_.size()});
    }
    return {native_.data(), native_size_};
  }

 private:
  Unwinder unwinder_;
  Caller caller_;
  std::span<Frame> frames_;
  std::size_t size_ = 0;
  std::size_t native_size_ = 0;
  std::array<Frame, max_depth> native_;
};

using base::ThreadWord;

nmt::StackWalker thread_walker() noexcept {
  return {std::bit_cast<decltype(nmt::StackWalker::walk)>(base::thread_word(ThreadWord::walker)),
          base::pointer_to(base::thread_word(ThreadWord::walker_context))};
}

// A function is of no use without its context.
void set_thread_walker(nmt::StackWalker walker) noexcept {
  if (base::set_thread_word(ThreadWord::walker_context, base::address_of(walker.context))) {
    base::set_thread_word(ThreadWord::walker, std::bit_cast<std::uintptr_t>(walker.walk));
  }
}

// False if the thread is already inside a walker, its own or the process's.
bool start_walking() noexcept {
  return base::thread_word(ThreadWord::walking) == 0 &&
         base::set_thread_word(ThreadWord::walking, 1);
}

void note_walker_in_use() noexcept {
  if (!walkers_in_use.load(std::memory_order_relaxed)) walkers_in_use = true;
}

}  // namespace

constinit std::atomic<bool> walkers_in_use = false;

std::size_t walk_with_runtime(Unwinder unwinder, Caller caller, std::span<Frame> frames) noexcept {
  const nmt::StackWalker own = thread_walker();
  const nmt::StackWalker walker = own.walk != nullptr ? own : process_walker.load();
  if (walker.walk != nullptr && start_walking()) {
    const base::KeepLastError keep;
    Builder builder(unwinder, caller, frames);
    walker.walk(walker.context, builder);
    base::set_thread_word(ThreadWord::walking, 0);
    if (builder.size() != 0) return builder.size();
  }
  return walk_past_wrapper(unwinder, caller, frames);
}

}  // namespace pageledger::stacktrace

namespace pageledger::nmt {

bool StackBuilder::add_frame(std::string_view function, std::string_view file,
                             std::uint32_t line) noexcept {
  auto& builder = stacktrace::Builder::of(*this);
  if (builder.has_room()) builder.add(stacktrace::intern_runtime_frame({function, file, line}));
  return builder.has_room();
}

bool StackBuilder::add_return_address(std::uintptr_t address) noexcept {
  auto& builder = stacktrace::Builder::of(*this);
  if (builder.has_room()) builder.add(address & ~stacktrace::runtime_frame_bit);
  return builder.has_room();
}

std::span<const std::uintptr_t> StackBuilder::native_frames() noexcept {
  return stacktrace::Builder::of(*this).native();
}

StackWalker set_stack_walker(StackWalker walker) noexcept {
  stacktrace::note_walker_in_use();
  return stacktrace::process_walker.exchange(walker);
}

StackWalker set_thread_stack_walker(StackWalker walker) noexcept {
  stacktrace::note_walker_in_use();
  const StackWalker before = stacktrace::thread_walker();
  stacktrace::set_thread_walker(walker);
  return before;
}

}  // namespace pageledger::nmt

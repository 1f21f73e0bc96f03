// Lua and a toy runtime on the library, and what the library can then tell.
#include <os/os.h>

#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>

#include "lua_host.h"
#include "must.h"
#include "profile.h"
#include "toy_runtime.h"

namespace demo {
namespace {

constexpr const char* usage_text =
    "usage: demo [--stay SECONDS] [SCRIPT.lua [ARGUMENT...]]\n"
    "  SCRIPT.lua       runs in place of the demo's own script\n"
    "  --stay SECONDS   keeps the script going for that long, or until Ctrl-C, and answers nmt\n"
    "PAGELEDGER=report=demo.html in the environment writes a page at exit.\n";

struct Arguments {
  bool help = false;
  std::chrono::seconds stay{0};
  std::span<char* const> script;
};

std::chrono::seconds parse_seconds(std::string_view text) {
  unsigned seconds = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  if (error != std::errc{} || end != text.data() + text.size()) {
    throw std::invalid_argument("--stay takes a whole number of seconds, not \"" +
                                std::string(text) + "\"");
  }
  return std::chrono::seconds(seconds);
}

// Options end at the script's name: the rest is the script's.
Arguments parse_arguments(std::span<char* const> words) {
  Arguments arguments;
  for (; !words.empty() && words.front()[0] == '-'; words = words.subspan(1)) {
    const std::string_view option = words.front();
    if (option == "--help" || option == "-h") {
      arguments.help = true;
    } else if (option.starts_with("--stay=")) {
      arguments.stay = parse_seconds(option.substr(option.find('=') + 1));
    } else if (option == "--stay") {
      words = words.subspan(1);
      arguments.stay = parse_seconds(words.empty() ? "" : words.front());
    } else {
      throw std::invalid_argument("there is no option " + std::string(option));
    }
  }
  arguments.script = words;
  return arguments;
}

volatile std::sig_atomic_t interrupted = 0;

void stay(LuaHost& lua, std::chrono::seconds time) {
  must("open the control endpoint", os::listen());
  // So that Ctrl-C still ends with the summary, and with any report at exit.
  const auto earlier = std::signal(SIGINT, [](int signal) {
    interrupted = 1;
    std::signal(signal, SIG_DFL);
  });
  std::printf("\nStaying for %lld s. In another terminal, run `nmt list`, then `nmt top PID`.\n",
              static_cast<long long>(time.count()));
  std::fflush(stdout);
  const auto end = std::chrono::steady_clock::now() + time;
  while (interrupted == 0 && std::chrono::steady_clock::now() < end) {
    lua.tick();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  std::signal(SIGINT, earlier);
}

bool show_audit() {
  const auto mismatches = must("audit", os::audit());
  for (const os::Mismatch& mismatch : mismatches) std::printf("Audit: %s\n", mismatch.what.c_str());
  if (mismatches.empty()) std::puts("Audit: the kernel agrees with every tracked range.");
  return mismatches.empty();
}

[[noreturn]] void perform(const Arguments& arguments) {
  // The default suits heaps of gigabytes. An interval from PAGELEDGER stays.
  if (nmt::sample_interval() == 512 << 10) nmt::set_sample_interval(16 << 10);

  std::puts("Lua 5.4, unmodified, on os::allocate:");
  LuaHost lua;
  lua.run(arguments.script);
  std::puts("\nWhere its live bytes were allocated, from samples:");
  show_profile(lua.tag());

  std::puts("\nA toy runtime, on the page calls:");
  ToyRuntime toy;
  toy.resize_heap(24 << 20);
  toy.resize_heap(8 << 20);
  toy.compile_and_call(2, 40);
  toy.fill_stack();

  if (arguments.stay.count() > 0) stay(lua, arguments.stay);
  std::fputs(nmt::report(os::inspect()).c_str(), stdout);
  // With both runtimes alive, so that a report at exit has something to show.
  std::exit(show_audit() ? EXIT_SUCCESS : EXIT_FAILURE);
}

}  // namespace
}  // namespace demo

int main(int count, char** words) {
  try {
    const demo::Arguments arguments = demo::parse_arguments({words + 1, words + count});
    if (!arguments.help) demo::perform(arguments);
    std::fputs(demo::usage_text, stdout);
    return EXIT_SUCCESS;
  } catch (const std::invalid_argument& misuse) {
    std::fprintf(stderr, "demo: %s\n%s", misuse.what(), demo::usage_text);
    return 2;
  } catch (const std::exception& failure) {
    std::fflush(stdout);
    std::fprintf(stderr, "demo: %s\n", failure.what());
    return EXIT_FAILURE;
  }
}

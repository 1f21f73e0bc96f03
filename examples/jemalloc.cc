// A jemalloc arena whose pages count under a tag.
#include <nmt/nmt.h>
#include <pageledger/adapters/jemalloc.h>

#include <cstdio>
#include <string>

namespace {

void show(const char* step, nmt::Tag tag) {
  const nmt::Usage usage = nmt::usage(tag);
  std::printf("%s: reserved %llu KB, committed %llu KB\n", step,
              static_cast<unsigned long long>(usage.reserved / 1024),
              static_cast<unsigned long long>(usage.committed / 1024));
}

bool tell_arena(unsigned arena, const char* command) {
  const std::string name = "arena." + std::to_string(arena) + "." + command;
  return mallctl(name.c_str(), nullptr, nullptr, nullptr, 0) == 0;
}

}  // namespace

int main() {
  const nmt::Tag tag = nmt::tag("Cache");
  pageledger::adapters::JemallocHooks hooks(tag);
  extent_hooks_t* table = hooks.get();
  unsigned arena = 0;
  std::size_t size = sizeof arena;
  if (mallctl("arenas.create", &arena, &size, &table, sizeof(extent_hooks_t*)) != 0) return 1;

  // A thread's cache would mix in the blocks of other arenas.
  const int flags = static_cast<int>(MALLOCX_ARENA(arena)) | MALLOCX_TCACHE_NONE;
  void* block = mallocx(6 << 20, flags);
  if (block == nullptr) return 1;
  show("allocated", tag);

  dallocx(block, flags);
  if (!tell_arena(arena, "purge")) return 1;
  show("purged", tag);

  if (!tell_arena(arena, "destroy")) return 1;
  show("destroyed", tag);
}

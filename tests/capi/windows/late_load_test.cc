// The DLL in a process that is long under way. This program's own copy of the library is another.
#include <gtest/gtest.h>
#include <pageledger.h>
#include <windows.h>

#include <future>
#include <string_view>
#include <thread>

namespace {

template <class Function>
Function* exported(HMODULE library, const char* name) {
  return reinterpret_cast<Function*>(reinterpret_cast<void (*)()>(GetProcAddress(library, name)));
}
#define IN_LIBRARY(function) exported<decltype(function)>(library, #function)

TEST(LateLoading, ServesAnOlderThreadThatExitsAfterFreeLibrary) {
  if (!std::string_view(LIBRARY_FILE).ends_with(".dll")) GTEST_SKIP() << "this build has no DLL";
  HMODULE library = nullptr;
  pageledger_tag tag{};
  std::promise<void> loaded;
  std::promise<void> used;
  std::promise<void> freed;
  std::thread older([&] {
    loaded.get_future().wait();
    EXPECT_EQ(IN_LIBRARY(pageledger_register_thread_stack)(tag).code, PAGELEDGER_OK);
    EXPECT_NE(IN_LIBRARY(pageledger_malloc)(100, tag), nullptr);
    used.set_value();
    freed.get_future().wait();
  });
  library = LoadLibraryA(LIBRARY_FILE);
  ASSERT_NE(library, nullptr);
  tag = IN_LIBRARY(pageledger_tag_named)("Late");
  const auto usage = [tag, read = IN_LIBRARY(pageledger_tag_usage)] {
    pageledger_usage figures{};
    figures.struct_size = sizeof figures;
    read(tag, &figures);
    return figures;
  };
  loaded.set_value();
  used.get_future().wait();
  EXPECT_GT(usage().reserved, 0U);

  EXPECT_TRUE(FreeLibrary(library));
  EXPECT_EQ(GetModuleHandleA(LIBRARY_FILE), library);
  freed.set_value();
  older.join();
  EXPECT_EQ(usage().reserved, 0U);
  EXPECT_EQ(usage().heap_bytes, 100U);
}

}  // namespace

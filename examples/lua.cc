// A Lua script under a limit, and where its memory went.
#include <nmt/nmt.h>
#include <pageledger/adapters/lua.h>

#include <cstdio>

constexpr const char* script = R"(
  names = {}
  local function add_names(count)
    for i = 1, count do names[i] = ("name"):rep(200) .. i end
  end
  print(pcall(function() add_names(1e5) end)))";

int main() {
  const nmt::Tag tag = nmt::tag("Lua");
  nmt::set_limit(tag, 16 << 20);

  const pageledger::adapters::LuaState lua(tag);
  lua_State* state = lua.get();
  if (state == nullptr) return 1;
  luaL_openlibs(state);
  if (luaL_dostring(state, script)) {
    std::fprintf(stderr, "%s\n", lua_tostring(state, -1));
    return 1;
  }
  std::fputs(nmt::report(nmt::snapshot(), nmt::Format::detail).c_str(), stdout);
}

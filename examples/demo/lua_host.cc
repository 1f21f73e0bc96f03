// Lua's errors are long jumps, so a function that Lua calls holds nothing with a destructor.
#include "lua_host.h"

#include <nmt/nmt.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <string_view>

namespace demo {
namespace {

constexpr std::string_view built_in_script =
#include "demo_script.inc"
    ;

struct Script {
  std::span<char* const> command;
  nmt::Tag tag;
};

nmt::Tag tag_of(lua_State* state) {
  return *static_cast<const nmt::Tag*>(lua_touserdata(state, lua_upvalueindex(1)));
}

void show_counts(lua_State* state, nmt::Tag tag, const char* step) {
  const std::int64_t own_count =
      std::int64_t{lua_gc(state, LUA_GCCOUNT)} * 1024 + lua_gc(state, LUA_GCCOUNTB);
  std::printf("  %-30s tag %9" PRIu64 " bytes   Lua's own count %9" PRId64 "\n", step,
              nmt::usage(tag).heap_bytes, own_count);
}

int ledger_show(lua_State* state) {
  show_counts(state, tag_of(state), luaL_checkstring(state, 1));
  return 0;
}

int ledger_set_limit(lua_State* state) {
  const bool none = lua_isnoneornil(state, 1);
  const lua_Integer bytes = none ? 0 : luaL_checkinteger(state, 1);
  luaL_argcheck(state, bytes >= 0, 1, "a limit cannot be negative");
  const std::uint64_t earlier = nmt::limit(tag_of(state));
  nmt::set_limit(tag_of(state), none ? nmt::no_limit : static_cast<std::uint64_t>(bytes));
  if (earlier == nmt::no_limit) return 0;
  lua_pushinteger(state, static_cast<lua_Integer>(earlier));
  return 1;
}

void open_libraries(lua_State* state, nmt::Tag tag) {
  luaL_openlibs(state);
  constexpr std::array<luaL_Reg, 3> ledger = {
      {{"show", ledger_show}, {"set_limit", ledger_set_limit}, {nullptr, nullptr}}};
  lua_newtable(state);
  new (lua_newuserdatauv(state, sizeof tag, 0)) nmt::Tag(tag);
  luaL_setfuncs(state, ledger.data(), 1);
  lua_setglobal(state, "ledger");
}

// Sets `arg` and pushes the arguments, as the lua command does.
int push_arguments(lua_State* state, std::span<char* const> command) {
  const int count = static_cast<int>(command.size());
  luaL_checkstack(state, count + 2, "too many arguments");
  for (const char* word : command) lua_pushstring(state, word);
  lua_newtable(state);
  for (int index = 0; index < count; ++index) {
    lua_pushvalue(state, index - count - 1);
    lua_seti(state, -2, index);
  }
  lua_setglobal(state, "arg");
  if (count == 0) return 0;
  lua_remove(state, -count);
  return count - 1;
}

// Returns the message if the script does not load.
int run_script(lua_State* state) {
  const auto [command, tag] = *static_cast<const Script*>(lua_touserdata(state, 1));
  open_libraries(state, tag);
  const int loaded = command.empty() ? luaL_loadbufferx(state, built_in_script.data(),
                                                        built_in_script.size(), "@demo.lua", "t")
                                     : luaL_loadfilex(state, command.front(), "t");
  if (loaded != LUA_OK) return 1;
  lua_call(state, push_arguments(state, command), 0);
  if (!command.empty()) show_counts(state, tag, "finished");
  return 0;
}

int run_tick(lua_State* state) {
  // Raw, because some scripts make it an error to read a global that is not set.
  lua_pushglobaltable(state);
  lua_pushliteral(state, "tick");
  if (lua_rawget(state, -2) == LUA_TFUNCTION) lua_call(state, 0, 0);
  return 0;
}

int add_traceback(lua_State* state) {
  luaL_traceback(state, state, luaL_tolstring(state, 1, nullptr), 1);
  return 1;
}

// The slips for which Lua's own message would not name the cause.
void check_script_file(const std::string& name) {
  std::error_code unknown;  // Lua tells of a file that cannot be opened
  const std::filesystem::file_status status = std::filesystem::status(name, unknown);
  if (is_directory(status)) throw std::runtime_error(name + " is a folder, not a Lua script");
  if (!is_regular_file(status)) return;  // a pipe can be read only once
  std::string start(2, ' ');
  std::ifstream(name, std::ios::binary).read(start.data(), 2);
  if (start == "\xFF\xFE" || start == "\xFE\xFF") {
    throw std::runtime_error(name + " is in UTF-16, which Lua does not read; save it as UTF-8");
  }
}

}  // namespace

LuaHost::LuaHost() {
  if (lua_.get() == nullptr) throw std::runtime_error("not enough memory to start Lua");
}

void LuaHost::run(std::span<char* const> command) {
  if (!command.empty()) check_script_file(command.front());
  Script script = {command, tag_};
  call_protected(run_script, &script);
}

void LuaHost::tick() { call_protected(run_tick, nullptr); }

void LuaHost::call_protected(lua_CFunction function, void* argument) {
  lua_State* state = lua_.get();
  lua_settop(state, 0);
  lua_pushcfunction(state, add_traceback);
  lua_pushcfunction(state, function);
  lua_pushlightuserdata(state, argument);
  // Either way, what comes back is a message or nil.
  lua_pcall(state, 1, 1, 1);
  if (const char* message = lua_tostring(state, -1)) throw std::runtime_error(message);
}

}  // namespace demo

// Runs scripts in a Lua state whose memory is under the tag "Lua".
#pragma once

#include <pageledger/adapters/lua.h>

#include <span>

namespace demo {

// Each call throws std::runtime_error with Lua's message and traceback.
class LuaHost {
 public:
  LuaHost();

  // `command` is a script's file and then its arguments. An empty one runs demo.lua.
  void run(std::span<char* const> command);
  // Calls the script's function `tick`, if it has one.
  void tick();

  pageledger::nmt::Tag tag() const { return tag_; }

 private:
  void call_protected(lua_CFunction function, void* argument);

  pageledger::nmt::Tag tag_ = pageledger::nmt::tag("Lua");
  pageledger::adapters::LuaState lua_{tag_};
};

}  // namespace demo

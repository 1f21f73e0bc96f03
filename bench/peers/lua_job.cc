// A whole run of Lua: a new state, a script that builds and drops the usual objects, and closing.
#include <pageledger/adapters/lua.h>

#include "peers/job.h"
#include "peers/turns.h"
#include "require.h"

namespace bench {
namespace {

constexpr const char* lua_script = R"lua(
local function tree(depth)
  if depth == 0 then return {} end
  return {tree(depth - 1), tree(depth - 1)}
end
local function nodes(node) return node[1] and 1 + nodes(node[1]) + nodes(node[2]) or 1 end

local function words(text)
  return coroutine.wrap(function()
    for word in text:gmatch("%S+") do coroutine.yield(word:upper()) end
  end)
end

local size = ...
local kept = tree(size)
for pass = 1, size do
  assert(nodes(tree(size - 1)) == (1 << size) - 1)

  local records, lines = {}, {}
  for id = 1, 30 * size do
    local name = ("user-%d-%d"):format(pass, id * 7919 % 1009)
    records[id] = {id = id, name = name, show = function() return id .. " " .. name end}
  end
  table.sort(records, function(a, b) return a.name < b.name end)
  for index, record in ipairs(records) do lines[index] = record.show() end

  local seen, count = {}, 0
  for word in words(table.concat(lines, "\n")) do
    seen[word] = (seen[word] or 0) + 1
    count = count + 1
  end
  assert(count == 2 * #records)
end
assert(nodes(kept) == (2 << size) - 1)
)lua";

void run_script(lua_State* state, std::size_t size) {
  require(state != nullptr, "Lua did not start");
  luaL_openlibs(state);
  require(luaL_loadstring(state, lua_script) == LUA_OK, "the Lua script does not compile");
  lua_pushinteger(state, static_cast<lua_Integer>(size));
  if (lua_pcall(state, 1, 0, 0) != LUA_OK) fail(lua_tostring(state, -1));
}

void run_tracked_lua(std::size_t size) {
  const pageledger::adapters::LuaState lua(nmt::tag("Lua"));
  run_script(lua.get(), size);
}

void run_plain_lua(std::size_t size) {
  lua_State* state = luaL_newstate();
  run_script(state, size);
  lua_close(state);
}

}  // namespace

void run_lua_job(const Job& job) {
  const auto run = job.contender == "pageledger" ? run_tracked_lua : run_plain_lua;
  take_turns(job.operations, [&] {
    for (std::size_t i = 0; i < job.operations; ++i) run(job.size);
  });
}

}  // namespace bench

-- What the demo runs unless it is given a script. Any script may use these:
--   ledger.show(step)         prints the Lua tag's bytes beside Lua's own count
--   ledger.set_limit(bytes)   limits the tag, and returns the limit before; nil is none
--   function tick()           if the script defines it, --stay calls it ten times a second

local function load_documents(count)
  local documents = {}
  for id = 1, count do
    documents[id] = ("word%d "):format(id % 5000):rep(60)
  end
  return documents
end

local function build_index(documents)
  local index = {}
  for id, text in ipairs(documents) do
    local word = text:match("%w+")
    index[word] = index[word] or {}
    table.insert(index[word], {document = id, length = #text})
  end
  return index
end

local function hoard()
  local strings = {}
  for i = 1, 2000 do strings[i] = ("x"):rep(30000) end
end

ledger.show("started")
local documents = load_documents(10000)
ledger.show("loaded 10,000 documents")
local index = build_index(documents)
ledger.show("indexed them")

local earlier_limit = ledger.set_limit(16 << 20)
local _, message = pcall(hoard)
ledger.set_limit(earlier_limit)
ledger.show("hoarded under a 16 MB limit")
print("    the script caught: " .. tostring(message))
collectgarbage()
ledger.show("collected the garbage")

-- A leak, for `nmt top` to find.
local answers = {}
local function remember_answer(word)
  answers[#answers + 1] = documents[index[word][1].document]:rep(50)
end

function tick()
  remember_answer("word" .. math.random(0, 4999))
end

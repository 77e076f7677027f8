-- The start of every script: the server's time, and reading an entry.
--
-- KEYS: the due set, the log and the settings, then a value key and its shadow key for each entry.
-- ARGV[1]: the length of what precedes the user's key in a value key.
-- ARGV[2]: '1' if the client has made sure that the value is no envelope.
local DUE, LOG, SETTINGS = KEYS[1], KEYS[2], KEYS[3]
local NEVER = 253402300800000
local NO, YES, MAYBE_ENVELOPE, TOO_LARGE, MOVING = 0, 1, 2, 3, 4

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local events, retention = unpack(redis.call('HMGET', SETTINGS, 'events', 'retention'))

-- Lua would print a large number with an exponent.
local function int(number)
  return string.format('%d', number)
end

-- The entry whose value key is KEYS[index], with its deadline and whether it is live.
local function entry_at(index)
  local key = KEYS[index]
  local entry = { key = key, shadow = KEYS[index + 1], name = key:sub(ARGV[1] + 1), idle = 0 }
  local deadline = redis.call('PEXPIRETIME', key)
  entry.exists = deadline ~= -2
  entry.deadline = deadline == -1 and NEVER or math.min(deadline, NEVER)
  entry.cap = entry.deadline
  entry.live = entry.deadline > now
  return entry
end

-- Fills in what kind of value a live entry is.
local function inspect(entry)
  if not entry.live then return entry end
  entry.type = redis.call('TYPE', entry.key).ok
  if entry.type == 'hash' then
    local format, idle, cap, id, size, boxed, move =
      unpack(redis.call('HMGET', entry.key, 'format', 'idle', 'cap', 'id', 'size', 'boxed', 'move'))
    entry.foreign = format ~= '1' or not (idle and cap or id and size or boxed)
    if not entry.foreign then
      entry.id, entry.size, entry.boxed, entry.move = id, tonumber(size), boxed, move
      -- Another program's PERSIST ends the renewals too.
      if idle and entry.deadline < NEVER then entry.idle, entry.cap = tonumber(idle), tonumber(cap) end
    end
  else
    entry.foreign = entry.type ~= 'string'
  end
  return entry
end

local function payload(entry)
  if entry.foreign then error({ err = 'FOREIGN' }) end
  if entry.type == 'string' then return redis.call('GET', entry.key) end
  if not entry.id then return redis.call('HGET', entry.key, 'value') end
  local chunks, size = {}, 0
  while size < entry.size do
    chunks[#chunks + 1] = redis.call('HGET', entry.key, #chunks)
    size = size + #chunks[#chunks]
  end
  return table.concat(chunks)
end

-- What `Reply` in `commands/reply.rs` parses.
local function reply(status, entry, value)
  local live = entry and entry.live and entry or { deadline = 0, idle = 0, cap = 0 }
  return { status, events and 1 or 0, now, live.deadline, live.idle, live.cap, value or false,
    live.id or false, live.size or 0, live.move and { live.name, live.move } or false }
end

-- The bytes of a string that another program may have stored with its deadline inside.
local function maybe_envelope(entry)
  if ARGV[2] == '1' or entry.type ~= 'string' then return end
  local head = redis.call('GETRANGE', entry.key, 0, 63)
  -- Most JSON is ruled out by the name of its first field, without reading the rest.
  local first = head:match('^%s*{%s*"([^"\\]*)"')
  if first and first ~= '@unikvs/ttl' and first ~= 'expiresAt' and first ~= 'data' then return end
  if not (head:find('^%s*{') or head:find('^%s+$') or head:find('^\255@ttl')) then return end
  local value = payload(entry)
  return (head:byte() == 255 or value:find('@unikvs', 1, true)) and value
end

-- The reply that asks the client to convert a possible envelope, and then to call again.
local function envelope_reply(entry)
  local value = maybe_envelope(entry)
  return value and reply(MAYBE_ENVELOPE, entry, value)
end

-- The same for a write, which also needs the client to end any move of the entry to another slot.
local function retry_reply(entry)
  return entry.move and reply(MOVING, entry) or envelope_reply(entry)
end

-- The value, unless it is a stream of more than `longest` bytes.
local function short_payload(entry, longest)
  return (not entry.id or entry.size <= tonumber(longest)) and payload(entry)
end

-- Whether the entry meets the condition of a write.
local function holds(entry, guard, expected)
  if guard == 'always' then return true end
  if guard == 'absent' then return not entry.live end
  if guard == 'present' or not entry.live then return entry.live end
  if guard == 'stream' then return entry.id == expected end
  return (not entry.id or entry.size == #expected) and payload(entry) == expected
end

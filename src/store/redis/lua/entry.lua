-- Reading an entry.
local NO, YES, MAYBE_ENVELOPE, TOO_LARGE, MOVING, NOT_AN_INTEGER, OVERFLOW = 0, 1, 2, 3, 4, 5, 6

local function deadline_of(key)
  local deadline = redis.call('PEXPIRETIME', key)
  return deadline == -1 and NEVER or math.min(deadline, NEVER)
end

-- The entry under the user's key `name`, with its deadline and whether it is live.
local function entry_named(name, key)
  key = key or PREFIX .. name
  local deadline = deadline_of(key)
  return { key = key, name = name, deadline = deadline, cap = deadline, idle = 0, live = deadline > now }
end

-- The same for one of the script's value keys, counted from 1.
local function entry_at(number)
  local key = KEYS[number + 2]
  local entry = entry_named(key:sub(#PREFIX + 1), key)
  entry.number = number
  return entry
end

-- `may_be_counter` in `commands/values.rs` must accept all that this does.
local function is_counter(value)
  return #value <= 20 and value:find('^-?%d+$') ~= nil
end

-- Fills in what kind of value a live entry is, and its labels.
-- `indexed` is the labels that the tag indexes know it by, which a plain SET may have made stale.
local function inspect(entry)
  if not entry.live then return entry end
  entry.type = redis.call('TYPE', entry.key).ok
  if entry.type == 'hash' then
    local format, idle, cap, id, size, boxed, move, labels, held = unpack(redis.call('HMGET', entry.key,
      'format', 'idle', 'cap', 'id', 'size', 'boxed', 'move', 'labels', 'held'))
    entry.foreign = format ~= '1' or not (idle and cap or id and size or boxed or labels)
    if not entry.foreign then
      entry.id, entry.size, entry.boxed, entry.move = id, tonumber(size), boxed, move
      entry.labels, entry.indexed, entry.held = labels, labels, held
      -- Another program's PERSIST ends the renewals too.
      if idle and entry.deadline < NEVER then entry.idle, entry.cap = tonumber(idle), tonumber(cap) end
    end
  elseif entry.type == 'string' then
    -- A counter stays a string, so its labels are in a key beside it.
    local beside = OWN .. 'labels:' .. entry.name
    local labels_end = deadline_of(beside)
    entry.indexed = labels_end >= 0 and redis.call('GET', beside)
    entry.labels = labels_end == entry.deadline
      and is_counter(redis.call('GETRANGE', entry.key, 0, 20)) and entry.indexed
  else
    entry.foreign = true
  end
  return entry
end

-- The contents of the `labels` of one kind, as a set. Each label is its kind, its length and its content.
local function labels_of(labels, wanted)
  local found, at = {}, 1
  while labels and at + 4 <= #labels do
    local kind, length = struct.unpack('>BI4', labels, at)
    if kind == wanted then found[labels:sub(at + 5, at + 4 + length)] = true end
    at = at + 5 + length
  end
  return found
end

local function tags_of(labels)
  return labels_of(labels, 1)
end

local function index_of(tag)
  return OWN .. 'tag:' .. tag
end

local function payload(entry)
  if entry.foreign then error({ err = 'FOREIGN' }) end
  if entry.type == 'string' then return redis.call('GET', entry.key) end
  if not entry.id then return redis.call('HGET', entry.key, 'value') end
  local chunks, size, key = {}, 0, entry.held and OWN .. 'held:' .. entry.held or entry.key
  while size < entry.size do
    chunks[#chunks + 1] = redis.call('HGET', key, #chunks)
    size = size + #chunks[#chunks]
  end
  return table.concat(chunks)
end

-- What `Reply` in `commands/reply.rs` parses.
local function reply(status, entry, value)
  local live = entry and entry.live and entry or { deadline = 0, idle = 0, cap = 0 }
  local stream = live.id and live.id .. ' ' .. (live.held or '')
  return { status, only, now, live.deadline, live.idle, live.cap, value or false,
    stream or false, live.size or 0, live.move or false, live.labels or false, live.number or 0 }
end

-- The bytes of a string that another program may have stored with its deadline inside.
local function maybe_envelope(entry, unread)
  if entry.number <= tonumber(ARGV[2]) or entry.type ~= 'string' then return end
  local head = redis.call('GETRANGE', entry.key, 0, 63)
  -- Most JSON is ruled out by the name of its first field, without reading the rest.
  local first = head:match('^%s*{%s*"([^"\\]*)"')
  if first and first ~= '@unikvs/ttl' and first ~= 'expiresAt' and first ~= 'data' then return end
  if not (head:find('^%s*{') or head:find('^%s+$') or head:find('^\255@ttl')) then return end
  -- A listing that has used up its budget leaves the reading to the client.
  if unread and budget <= 0 then return true end
  local value = payload(entry)
  budget = budget - #value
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
  if guard == 'tagged' then return tags_of(entry.labels)[expected] end
  if guard == 'stream' then return entry.id == expected end
  return (not entry.id or entry.size == #expected) and payload(entry) == expected
end

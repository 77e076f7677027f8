-- Holds, by which a download outlives its entry.
--
-- The first hold renames a stream's hash to `held:<name>`, out of reach of a write or an expiry, and
-- leaves the entry's own fields under the value key. The last hold to end renames it back, or deletes
-- it if the entry has gone. HOLDS has each hold as `<name> <token>`, by the time at which it lapses.
local HOLDS = OWN .. 'holds'

-- Puts the chunks of `held` back into the entry under `key`, with RENAME or COPY.
local function rejoin(key, held, command)
  local fields, deadline = redis.call('HGETALL', key), deadline_of(key)
  redis.call('UNLINK', key)
  redis.call(command, OWN .. 'held:' .. held, key)
  redis.call('HSET', key, unpack(fields))
  redis.call('HDEL', key, 'held', 'owner', 'holds')
  expire_at(key, deadline)
end

-- The entry whose chunks are `held`, if it is still there.
local function owner_of(held)
  local name = redis.call('HGET', OWN .. 'held:' .. held, 'owner')
  local entry = name and inspect(entry_named(name))
  return entry and entry.held == held and entry
end

-- Adds or renews a hold, unless the chunks have gone.
local function add_hold(held, token)
  local chunks = OWN .. 'held:' .. held
  if redis.call('EXISTS', chunks) == 0 then return end
  redis.call('HINCRBY', chunks, 'holds', redis.call('ZADD', HOLDS, int(now + HOLD), held .. ' ' .. token))
  local owner = owner_of(held)
  keep_chunks(held, owner and owner.deadline or 0)
end

local function end_hold(hold)
  local held = hold:match('^%S*')
  local chunks = OWN .. 'held:' .. held
  if redis.call('ZREM', HOLDS, hold) == 0 or redis.call('EXISTS', chunks) == 0 then return end
  if redis.call('HINCRBY', chunks, 'holds', -1) > 0 then return end
  local owner = owner_of(held)
  if owner then rejoin(owner.key, held, 'RENAME') else redis.call('UNLINK', chunks) end
end

-- Ends some of the holds of downloads that stalled or crashed. Gives whether there may be more.
local function end_lapsed_holds()
  local MOST = 16
  local lapsed = redis.call('ZRANGE', HOLDS, '-inf', int(now), 'BYSCORE', 'LIMIT', 0, MOST)
  for _, hold in ipairs(lapsed) do end_hold(hold) end
  return #lapsed == MOST
end

-- Holds the chunks of a live stream for the download with `token`.
local function hold(entry, token)
  if not entry.held then
    entry.held = entry.id .. '-' .. token
    local chunks = OWN .. 'held:' .. entry.held
    redis.call('RENAME', entry.key, chunks)
    redis.call('HSET', entry.key, 'format', '1', 'id', entry.id, 'size', int(entry.size), 'held', entry.held)
    for _, field in ipairs({ 'idle', 'cap', 'labels', 'move' }) do
      local content = redis.call('HGET', chunks, field)
      if content then redis.call('HSET', entry.key, field, content) end
      redis.call('HDEL', chunks, field)
    end
    redis.call('HSET', chunks, 'owner', entry.name)
    expire_at(entry.key, entry.deadline)
  end
  add_hold(entry.held, token)
end


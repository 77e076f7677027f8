-- The second part of every script: changing an entry, with its shadow and its due time.

local function untrack(entry)
  if events and redis.call('ZREM', DUE, entry.name) == 1 then redis.call('UNLINK', entry.shadow) end
end

-- Puts the entry in the due set, and writes its shadow. Without `value`, an existing shadow stays.
local function track(entry, value)
  if not events then return end
  if entry.deadline >= NEVER then return untrack(entry) end
  redis.call('ZADD', DUE, int(entry.deadline), entry.name)
  local kept_until = int(entry.deadline + retention)
  if events ~= 'values' or entry.id or entry.foreign then
    redis.call('UNLINK', entry.shadow)
  elseif value or redis.call('PEXPIREAT', entry.shadow, kept_until) == 0 then
    redis.call('SET', entry.shadow, value or payload(entry), 'PXAT', kept_until)
  end
end

-- Appends the entry's event to the log.
-- Its id is the time and then a count, so the log can be trimmed by age and a gap can be measured.
-- The capacity applies here, since an instance with events off adds events and never trims.
local function log(entry, deadline)
  local last, capacity = unpack(redis.call('HMGET', SETTINGS, 'head', 'capacity'))
  local at, count = (last or '0-0'):match('(%d+)-(%d+)')
  local id = int(math.max(now, tonumber(at))) .. '-' .. int(count + 1)
  local value = redis.call('GET', entry.shadow)
  redis.call('XADD', LOG, 'MAXLEN', capacity, id, 'key', entry.name, 'deadline', int(deadline),
    'id', redis.sha1hex(int(deadline) .. ' ' .. entry.name), value and 'value' or 'none', value or '')
  redis.call('HSET', SETTINGS, 'head', id)
end

-- Deletes and reports an entry that has expired.
-- Every script does this first: a write would wipe out the event.
local function reclaim(entry)
  if entry.live then return false end
  -- The server would still serve the key in the millisecond of its deadline.
  if entry.exists then redis.call('UNLINK', entry.key) end
  local due = events and tonumber(redis.call('ZSCORE', DUE, entry.name))
  if not due then return false end
  if due <= now then log(entry, due) end
  untrack(entry)
  return due <= now
end

local function remove(entry)
  redis.call('UNLINK', entry.key)
  untrack(entry)
end

-- Reads `after until idle` from ARGV, as a lifespan that starts now. Its first deadline is no later
-- than `latest`.
local function terms(index, latest)
  local cap = math.min(now + ARGV[index], tonumber(ARGV[index + 1]), NEVER)
  local idle = tonumber(ARGV[index + 2])
  local deadline = math.min(now + idle, cap, latest)
  return { deadline = deadline, idle = deadline < cap and idle or 0, cap = cap }
end

-- Reads a staged expiry from ARGV: the latest first deadline, the terms for a fresh value, and with
-- `Keep`, the terms that bound the lifespan which is taken over.
local function staged(index, entry)
  local latest = tonumber(ARGV[index])
  local lifespan = terms(index + 1, latest)
  if ARGV[index + 4] and entry.live then
    lifespan = terms(index + 4, latest)
    if lifespan.idle == 0 or (entry.idle > 0 and entry.idle < lifespan.idle) then
      lifespan.idle = entry.idle
    end
    lifespan.deadline = math.min(lifespan.deadline, entry.deadline)
    lifespan.cap = math.min(lifespan.cap, entry.cap)
  end
  return lifespan
end

-- The key's expiry is set last: on Redis 7.0 time passes in a script, so the key may go at once.
local function set_lifespan(entry, lifespan, value)
  entry.deadline, entry.idle, entry.cap = lifespan.deadline, lifespan.idle, lifespan.cap
  if entry.type == 'hash' and lifespan.idle > 0 then
    redis.call('HSET', entry.key, 'idle', int(lifespan.idle), 'cap', int(lifespan.cap))
  elseif entry.type == 'hash' and not entry.foreign then
    redis.call('HDEL', entry.key, 'idle', 'cap')
  end
  track(entry, value)
  if lifespan.deadline >= NEVER then
    redis.call('PERSIST', entry.key)
  else
    redis.call('PEXPIREAT', entry.key, int(lifespan.deadline))
  end
end

-- Moves an idle deadline after a read, unless it would gain under 1% of the idle time.
local function renew(entry)
  local renewed = math.min(now + entry.idle, entry.cap)
  if entry.idle == 0 or (renewed - entry.deadline) * 100 < entry.idle then return end
  entry.deadline = renewed
  track(entry)
  redis.call('PEXPIREAT', entry.key, int(renewed))
end

-- A value is its own bytes, unless it needs more than the server's expiry or looks like an envelope.
local function put(entry, value, boxed, lifespan)
  entry.id, entry.foreign = nil, false
  if boxed or lifespan.idle > 0 then
    entry.type = 'hash'
    redis.call('UNLINK', entry.key)
    redis.call('HSET', entry.key, 'format', '1', 'value', value)
    if boxed then redis.call('HSET', entry.key, 'boxed', '1') end
    return set_lifespan(entry, lifespan, value)
  elseif lifespan.deadline >= NEVER then
    redis.call('SET', entry.key, value)
  else
    redis.call('SET', entry.key, value, 'PXAT', int(lifespan.deadline))
  end
  entry.deadline = lifespan.deadline
  track(entry, value)
end

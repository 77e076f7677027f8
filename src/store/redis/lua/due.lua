-- The due set and the shadow copies, from which expired entries become events.

local function shadow_of(entry)
  return OWN .. 'shadow:' .. entry.name
end

local function makes_event(entry)
  return events and entry.name:sub(1, 6) ~= '\255@ttl/'
end

local function untrack(entry)
  if events and redis.call('ZREM', DUE, entry.name) == 1 then redis.call('UNLINK', shadow_of(entry)) end
end

-- Puts the entry in the due set, and writes its shadow. Without `value`, an existing shadow stays.
local function track(entry, value)
  if entry.deadline >= NEVER or not makes_event(entry) then return untrack(entry) end
  redis.call('ZADD', DUE, int(entry.deadline), entry.name)
  local shadow, kept_until = shadow_of(entry), int(entry.deadline + retention)
  if events ~= 'values' or entry.id or entry.foreign then
    redis.call('UNLINK', shadow)
  elseif value or redis.call('PEXPIREAT', shadow, kept_until) == 0 then
    redis.call('SET', shadow, value or payload(entry), 'PXAT', kept_until)
  end
end

-- Appends the entry's event to the log.
-- Its id is the time and then a count, so the log can be trimmed by age and a gap can be measured.
-- The capacity applies here, since an instance with events off adds events and never trims.
local function log(entry, deadline)
  local last, capacity = unpack(redis.call('HMGET', SETTINGS, 'head', 'capacity'))
  local at, count = (last or '0-0'):match('(%d+)-(%d+)')
  local id = int(math.max(now, tonumber(at))) .. '-' .. int(count + 1)
  local value = redis.call('GET', shadow_of(entry))
  redis.call('XADD', LOG, 'MAXLEN', capacity, id, 'key', entry.name, 'deadline', int(deadline),
    'id', redis.sha1hex(int(deadline) .. ' ' .. entry.name), value and 'value' or 'none', value or '')
  redis.call('HSET', SETTINGS, 'head', id)
end

-- Deletes and reports an entry that has expired.
-- Every script does this first: a write would wipe out the event.
local function reclaim(entry)
  if entry.live then return false end
  -- The server would still serve the key in the millisecond of its deadline.
  if entry.deadline >= 0 then redis.call('UNLINK', entry.key) end
  local due = events and tonumber(redis.call('ZSCORE', DUE, entry.name))
  if not due then return false end
  if due <= now then log(entry, due) end
  untrack(entry)
  return due <= now
end


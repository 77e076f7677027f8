-- The due set and the shadow copies, from which expired entries become events.

local function shadow_of(entry)
  return OWN .. 'shadow:' .. entry.name
end

local function makes_event(entry)
  local at, prefix = 1, nil
  while at <= #only do
    prefix, at = struct.unpack('>I4c0', only, at)
    if entry.name:sub(1, #prefix) == prefix then return entry.name:sub(1, 6) ~= '\255@ttl/' end
  end
end

local function untrack(entry)
  if events and redis.call('ZREM', DUE, entry.name) == 1 then redis.call('UNLINK', shadow_of(entry)) end
end

local tracked = 0

-- Puts the entry in the due set, and writes its shadow. Without `value`, an existing shadow stays.
local function track(entry, value)
  if entry.deadline >= NEVER or not makes_event(entry) then return untrack(entry) end
  redis.call('ZADD', DUE, int(entry.deadline), entry.name)
  tracked = tracked + 1
  local shadow, kept_until = shadow_of(entry), int(entry.deadline + retention)
  if events ~= 'values' or entry.id or entry.foreign then
    redis.call('UNLINK', shadow)
  elseif value or redis.call('PEXPIREAT', shadow, kept_until) == 0 then
    if not value then
      value = payload(entry)
      budget = budget - #value
    end
    redis.call('SET', shadow, value, 'PXAT', kept_until)
  end
end

-- Appends the entry's event to the log. A large value is not copied: its shadow becomes the event's.
local function log(entry, deadline)
  local last, capacity, tended, allowed =
    unpack(redis.call('HMGET', SETTINGS, 'head', 'capacity', 'tended', 'allowed'))
  local at, count = (last or '0-0'):match('(%d+)-(%d+)')
  local id = int(math.max(now, tonumber(at))) .. '-' .. int(count + 1)
  local shadow = shadow_of(entry)
  local size, form, value = redis.call('STRLEN', shadow), 'apart', ''
  if size > 1024 then
    redis.call('RENAME', shadow, OWN .. 'event:' .. id)
    redis.call('PEXPIREAT', OWN .. 'event:' .. id, int(now + retention))
  else
    value = redis.call('GET', shadow)
    form = value and 'value' or 'none'
  end
  size = int(size + #entry.name)
  redis.call('XADD', LOG, id, 'key', entry.name, 'deadline', int(deadline),
    'id', redis.sha1hex(int(deadline) .. ' ' .. entry.name), form, value or '', 'size', size)
  redis.call('HSET', SETTINGS, 'head', id)
  redis.call('HINCRBY', SETTINGS, 'bytes', size)

  -- Trimming gives readers time to catch up. The bytes are bounded here only if nobody has finished
  -- a trim lately, as when all instances have events off.
  local most_bytes = tended and now - tended > 5000 and tonumber(allowed)
  for _ = 1, 4 do
    local is_over = redis.call('XLEN', LOG) > tonumber(capacity)
      or most_bytes and tonumber(redis.call('HGET', SETTINGS, 'bytes')) > most_bytes
    if not (is_over and (trim_step(NEVER, true) or trim_step(NEVER))) then break end
  end
end

-- Deletes and reports an entry that has expired.
-- Every script does this first: a write would wipe out the event.
local function reclaim(entry)
  if entry.live then return false end
  -- The server would still serve the key in the millisecond of its deadline.
  if entry.deadline >= 0 then redis.call('UNLINK', entry.key) end
  local due = events and tonumber(redis.call('ZSCORE', DUE, entry.name))
  if not due then return false end
  local is_reported = due <= now and makes_event(entry)
  if is_reported then log(entry, due) end
  untrack(entry)
  return is_reported
end

-- Reports the entry if it has expired, and else brings its place in the due set up to date.
local function claim(entry)
  budget = budget - STEP
  if not entry.live then return reclaim(entry) end
  if not makes_event(entry) then return untrack(entry) end
  if entry.deadline ~= (tonumber(redis.call('ZSCORE', DUE, entry.name)) or NEVER) then
    -- A client that does not track keys has written this one, so its shadow may be out of date.
    redis.call('UNLINK', shadow_of(entry))
    track(inspect(entry))
  end
end

-- Claims up to `most` entries that were due by `latest`. Gives how many it reported, and looked at.
local function claim_due(latest, most)
  local reported, seen = 0, 0
  for _, name in ipairs(redis.call('ZRANGE', DUE, '-inf', int(latest), 'BYSCORE', 'LIMIT', 0, most)) do
    if budget <= 0 then break end
    reported, seen = reported + (claim(entry_named(name)) and 1 or 0), seen + 1
  end
  return reported, seen
end

-- A poller gets no more turns than each writer does. So once it is behind, each write claims more
-- entries than it has added, whichever instance it comes from.
local function help_claim()
  if tracked > 0 then claim_due(now - 250, 2 * tracked) end
end


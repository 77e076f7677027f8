-- Turning the expired entries of the due set into events.

-- Appends the entry's event to the log. A large value is not copied: its shadow becomes the event's.
local function log(entry, deadline)
  local last, capacity, untrimmed, allowed =
    unpack(redis.call('HMGET', SETTINGS, 'head', 'capacity', 'untrimmed', 'allowed'))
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
  redis.call('HSET', SETTINGS, 'head', id, 'untrimmed', untrimmed or int(now))
  redis.call('HINCRBY', SETTINGS, 'bytes', size)

  -- Trimming gives readers time to catch up. The bytes are bounded here only if an earlier event has
  -- long waited for a trim, as when all instances have events off.
  local most_bytes = untrimmed and now - untrimmed > 5000 and tonumber(allowed)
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

local function note_next_due()
  local first = tonumber(redis.call('ZRANGE', DUE, 0, 0, 'WITHSCORES')[2]) or NEVER
  if first ~= next_due then redis.call('HSET', SETTINGS, 'next_due', int(first)) end
  next_due = first
end

-- A poller gets no more turns than each writer does. So once it is behind, each write claims more
-- entries than it has added, whichever instance it comes from.
local function help_claim()
  if tracked == 0 or not is_polling_behind then return end
  claim_due(now - 250, 2 * tracked)
  note_next_due()
end


-- Turning the expired entries of the due set into events.

local function read_log_state()
  local head, capacity, untrimmed, allowed, bytes =
    unpack(redis.call('HMGET', SETTINGS, 'head', 'capacity', 'untrimmed', 'allowed', 'bytes'))
  local at, count = (head or '0-0'):match('(%d+)-(%d+)')
  return {
    id_start = int(math.max(now, tonumber(at))) .. '-', count = tonumber(count), untrimmed = untrimmed or int(now),
    events = redis.call('XLEN', LOG), most_events = tonumber(capacity), bytes = tonumber(bytes) or 0,
    -- Trimming gives readers time to catch up. The bytes are bounded here only if an earlier event has
    -- long waited for a trim, as when all instances have events off.
    most_bytes = untrimmed and now - untrimmed > 5000 and tonumber(allowed) or math.huge,
  }
end

-- A script that logs many events reads this once.
local log_state

-- Appends the entry's event to the log. A large value is not copied: its shadow becomes the event's.
local function log(entry, deadline)
  log_state = log_state or read_log_state()
  local state = log_state
  local id = state.id_start .. int(state.count + 1)
  local shadow = shadow_of(entry)
  local size, form, value = redis.call('STRLEN', shadow), 'apart', ''
  if size > 1024 then
    redis.call('RENAME', shadow, OWN .. 'event:' .. id)
    redis.call('PEXPIREAT', OWN .. 'event:' .. id, int(now + retention))
  else
    value = redis.call('GET', shadow)
    form = value and 'value' or 'none'
  end
  size, deadline = size + #entry.name, int(deadline)
  redis.call('XADD', LOG, id, 'key', entry.name, 'deadline', deadline,
    'id', redis.sha1hex(deadline .. ' ' .. entry.name), form, value or '', 'size', int(size))
  state.count, state.events, state.bytes = state.count + 1, state.events + 1, state.bytes + size
  redis.call('HSET', SETTINGS, 'head', id, 'untrimmed', state.untrimmed, 'bytes', int(state.bytes))

  for _ = 1, 4 do
    local is_over = log_state.events > log_state.most_events or log_state.bytes > log_state.most_bytes
    if not (is_over and (trim_step(NEVER, true) or trim_step(NEVER))) then break end
    log_state = read_log_state()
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


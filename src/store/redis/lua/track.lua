-- Keeping the due set and the shadow copies, from which expired entries become events.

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

-- Each poller tracks the wake keys, so the server tells it of this write. `Layout::wake_prefix` has
-- their start. The tag comes last, since the server compares each write with each tracked prefix.
local function wake_pollers(deadline)
  local sibling, tag = OWN:match('^(.*)({%d+})$')
  local wake = (sibling or OWN) .. 'wake' .. (tag or '')
  next_due = deadline
  redis.call('HSET', SETTINGS, 'next_due', int(deadline))
  redis.call('SET', wake, '')
  redis.call('DEL', wake)
end

local tracked, is_polling_behind = 0, next_due <= now - 250

-- Puts the entry in the due set, and writes its shadow. Without `value`, an existing shadow stays.
local function track(entry, value)
  if entry.deadline >= NEVER or not makes_event(entry) then return untrack(entry) end
  redis.call('ZADD', DUE, int(entry.deadline), entry.name)
  tracked = tracked + 1
  if entry.deadline < next_due then wake_pollers(entry.deadline) end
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


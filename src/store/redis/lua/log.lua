-- The event log. An event's id is its time and then a count, so the log can be trimmed by age and a
-- gap can be measured. Up to the setting `trimmed`, only events that a group has a lease on are left.

local function count_of(id)
  return tonumber(id:match('-(%d+)'))
end

local function id_setting(name)
  return redis.call('HGET', SETTINGS, name) or '0-0'
end

-- Each group by name, with its `position`: the last event that a member has had or passed over.
-- `pending` counts the leases that 0.1.0 left in the stream itself.
local groups
local function all_groups()
  if groups then return groups end
  groups = {}
  for _, info in ipairs(redis.call('EXISTS', LOG) == 1 and redis.call('XINFO', 'GROUPS', LOG) or {}) do
    local name, pending, position = info[2], info[6], info[8]
    groups[name] = {
      position = position, pending = pending,
      leases = OWN .. 'leases:' .. name, attempts = OWN .. 'attempts:' .. name,
      first_needed = pending > 0 and count_of(redis.call('XPENDING', LOG, name)[2]) or count_of(position) + 1,
    }
  end
  return groups
end

-- The first event in a range of ids, as its id and its fields.
local function first_event(from, to)
  local event = redis.call('XRANGE', LOG, from, to or '+', 'COUNT', 1)[1]
  budget = budget - STEP - (event and #event[2][2] + #event[2][8] or 0)
  return event
end

-- The events of 0.1.0 have no size, and were never counted.
local function drop(event)
  local id, fields = event[1], event[2]
  redis.call('XDEL', LOG, id)
  if fields[7] == 'apart' then redis.call('UNLINK', OWN .. 'event:' .. id) end
  if fields[10] then redis.call('HINCRBY', SETTINGS, 'bytes', int(-fields[10])) end
end

local function is_leased(id)
  for _, group in pairs(all_groups()) do
    if redis.call('ZSCORE', group.leases, id) then return true end
  end
end

-- Takes one step of trimming, among the events logged before `before`, and says whether there was one.
-- With `spare`, it stops at an event that a group has yet to get, and passes over one that is leased.
local function trim_step(before, spare)
  local trimmed = id_setting('trimmed')
  local event = first_event(spare and '(' .. trimmed or '-')
  if not event or tonumber(event[1]:match('%d+')) >= before then return false end
  local count = count_of(event[1])
  for _, group in pairs(spare and all_groups() or {}) do
    if count >= group.first_needed then return false end
  end
  if count > count_of(trimmed) then redis.call('HSET', SETTINGS, 'trimmed', event[1]) end
  if not (spare and is_leased(event[1])) then drop(event) end
  return true
end


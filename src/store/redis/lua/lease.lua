-- Gives the member of a group one event. The leases are a sorted set by their end, so the cost does
-- not grow with their number.
--
-- ARGV[3]: the group, which is made if it is new. With nothing more, that is all. ARGV[4]: '1' for an
-- event whose lease has lapsed, or else a new one. ARGV[5]: the prefix of the keys that the group
-- wants. ARGV[6..]: the length of the lease for each attempt. The last one is also for later attempts.
local name, wants_repeat, prefix = ARGV[3], ARGV[4] == '1', ARGV[5]
local head, group = id_setting('head'), all_groups()[name]

-- How many events the group has lost, or -1 if that is not known.
local lost = 0
local function lose(events)
  lost = (events < 0 or lost < 0) and -1 or lost + events
end

if not group then
  local first = first_event('(' .. id_setting('trimmed'))
  local start = first and first[1]:match('%d+') .. '-' .. int(count_of(first[1]) - 1) or head
  redis.call('XGROUP', 'CREATE', LOG, name, start, 'MKSTREAM')
  groups = nil
  group = all_groups()[name]
  redis.call('UNLINK', group.leases, group.attempts)
  -- A member that asks for a lease has joined the group before, so the server has lost the group.
  lose(-1)
end
if not prefix then return end

local function hold(id, attempt, since)
  redis.call('ZADD', group.leases, int(since + ARGV[math.min(5 + attempt, #ARGV)]), id)
  if attempt > 1 then redis.call('HSET', group.attempts, id, attempt) end
end

-- Takes over the leases of 0.1.0, a few at a time.
for _, lease in ipairs(group.pending > 0 and redis.call('XPENDING', LOG, name, '-', '+', 200) or {}) do
  hold(lease[1], math.max(lease[4], 1), now - lease[3])
  redis.call('XACK', LOG, name, lease[1])
  group.pending = group.pending - 1
end

local function next_repeat()
  while budget > 0 do
    local id = redis.call('ZRANGE', group.leases, '-inf', int(now), 'BYSCORE', 'LIMIT', 0, 1)[1]
    if not id then return end
    local event = first_event(id, id)
    if event then return event, (redis.call('HGET', group.attempts, id) or 1) + 1 end
    release(name, id)
    lose(1)
  end
end

local function next_new()
  while budget > 0 and count_of(group.position) < count_of(head) do
    local event = first_event('(' .. group.position)
    lose((event and count_of(event[1]) - 1 or count_of(head)) - count_of(group.position))
    group.position = event and event[1] or head
    redis.call('XGROUP', 'SETID', LOG, name, group.position)
    if event and event[2][2]:sub(1, #prefix) == prefix then return event, 1 end
  end
end

local event, attempt = (wants_repeat and next_repeat or next_new)()
if event then hold(event[1], attempt, now) end

-- What `Lease` in `events/member.rs` parses.
local first_end = group.pending > 0 and now or redis.call('ZRANGE', group.leases, 0, 0, 'WITHSCORES')[2]
local has_new = count_of(group.position) < count_of(head)
return { lost, has_new and 1 or 0, first_end and math.max(first_end - now, 0) or false, event or false, attempt or 0 }

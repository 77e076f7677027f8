-- Gives the member of a group one event, and says how many the group has lost to trimming: -1 if
-- that is not known. It also says when to ask again: 0 once the log grows, 1 in a while, 2 at once.
--
-- KEYS: the log and the settings. ARGV: the group, the lease in milliseconds, and the prefix of the
-- keys that the group wants. With only the group, it just makes sure that the group exists.
local LOG, SETTINGS, group, lease, prefix = KEYS[1], KEYS[2], ARGV[1], ARGV[2], ARGV[3]
local head = redis.call('HGET', SETTINGS, 'head') or '0-0'

local function count(id)
  return tonumber(id:match('-(%d+)'))
end

local lost, last = 0, nil

local function lose(events)
  lost = (events < 0 or lost < 0) and -1 or lost + events
end

if redis.call('EXISTS', LOG) == 1 then
  for _, info in ipairs(redis.call('XINFO', 'GROUPS', LOG)) do
    if info[2] == group then last = info[8] end
  end
end
if not last then
  local first = redis.call('XRANGE', LOG, '-', '+', 'COUNT', 1)[1]
  last = first and string.format('%s-%d', first[1]:match('%d+'), count(first[1]) - 1) or head
  redis.call('XGROUP', 'CREATE', LOG, group, last, 'MKSTREAM')
  -- A member that asks for a lease has joined the group before, so the server has lost the group.
  lose(-1)
end
if not lease then return { 0, 2, false } end

for _ = 1, 100 do
  local overdue = redis.call('XPENDING', LOG, group, 'IDLE', lease, '-', '+', 1)[1]
  if overdue then
    local event = redis.call('XCLAIM', LOG, group, 'member', 0, overdue[1])[1]
    if event then return { lost, 2, event } end
    redis.call('XACK', LOG, group, overdue[1])
    lose(1)
  else
    local read = redis.call('XREADGROUP', 'GROUP', group, 'member', 'COUNT', 1, 'STREAMS', LOG, '>')
    local event = read and read[1][2][1]
    if not event then
      if count(head) > count(last) then
        lose(count(head) - count(last))
        redis.call('XGROUP', 'SETID', LOG, group, head)
      end
      return { lost, math.min(redis.call('XPENDING', LOG, group)[1], 1), false }
    end
    lose(count(event[1]) - count(last) - 1)
    last = event[1]
    if event[2][2]:sub(1, #prefix) == prefix then return { lost, 2, event } end
    redis.call('XACK', LOG, group, last)
  end
end
return { lost, 2, false }

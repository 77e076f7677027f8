-- Looks at the given entries again, reports those that have expired, and names the next ones due.
--
-- ARGV[3..5]: this instance's events, retention and capacity. ARGV[6]: '1' to make them the prefix's
-- even if it has others. ARGV[7]: for how long an event that nobody needs is kept, or nothing to
-- leave the log as it is.
if ARGV[6] == '1' or not events then
  events, retention = ARGV[3], ARGV[4]
  redis.call('HSET', SETTINGS, 'format', '1', 'events', events, 'retention', retention, 'capacity', ARGV[5])
end

local reported = 0
for number = 1, #KEYS - 2 do
  local entry = entry_at(number)
  if reclaim(entry) then
    reported = reported + 1
  elseif entry.live and entry.deadline ~= (tonumber(redis.call('ZSCORE', DUE, entry.name)) or NEVER) then
    -- A client that does not track keys has written this one, so its shadow may be out of date.
    redis.call('UNLINK', shadow_of(entry))
    track(inspect(entry))
  end
end

if ARGV[7] and redis.call('XLEN', LOG) > 0 then
  local from = now - ARGV[7]
  for _, group in ipairs(redis.call('XINFO', 'GROUPS', LOG)) do
    local needed = redis.call('XPENDING', LOG, group[2])[2] or group[8]
    from = math.min(from, tonumber(needed:match('%d+')))
  end
  redis.call('XTRIM', LOG, 'MINID', int(math.max(from, now - retention, 0)))
end

local head, scanned = unpack(redis.call('HMGET', SETTINGS, 'head', 'scanned'))
local due = redis.call('ZRANGE', DUE, '-inf', int(now), 'BYSCORE', 'LIMIT', 0, 200)
return { reported, head or '0-0', scanned and 1 or 0, due }

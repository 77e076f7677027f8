-- Trims the log as far as the budget goes. Gives whether it took any step, whether there may be more to
-- do, the events and the bytes in the log, the prefix's capacity in bytes, and the groups' backlogs.
--
-- ARGV[3..]: one of these.
-- 'routine', how long an event that nobody needs is kept, the number of buckets.
-- 'unneeded' or 'any', the bytes to trim down to. Below zero, it never gets there.
if not events then return { 0, 0, 0, 0, 0, {} } end
local capacity, capacity_bytes = unpack(redis.call('HMGET', SETTINGS, 'capacity', 'capacity_bytes'))
capacity_bytes = tonumber(capacity_bytes) or 2 ^ 53

local function bytes()
  return math.max(tonumber(redis.call('HGET', SETTINGS, 'bytes')) or 0, 0)
end

local function routine_step()
  return trim_step(now - ARGV[4], true) or trim_step(now - retention)
    or redis.call('XLEN', LOG) > tonumber(capacity) and (trim_step(NEVER, true) or trim_step(NEVER))
end

local function bounding_step()
  return bytes() > tonumber(ARGV[4]) and trim_step(NEVER, ARGV[3] == 'unneeded')
end

local step, stepped = ARGV[3] == 'routine' and routine_step or bounding_step, 0
while budget > 0 and step() do stepped = 1 end
local length = redis.call('XLEN', LOG)
if ARGV[3] == 'routine' and budget > 0 then
  if length == 0 then redis.call('HDEL', SETTINGS, 'bytes') end
  local allowed = math.min(math.max(bytes(), capacity_bytes / ARGV[5]), capacity_bytes)
  redis.call('HSET', SETTINGS, 'allowed', int(allowed))
  redis.call('HDEL', SETTINGS, 'untrimmed')
end
return { stepped, budget <= 0 and 1 or 0, length, bytes(), capacity_bytes, backlogs() }

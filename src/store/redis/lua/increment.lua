-- Adds to a counter. The server does the sum and Lua passes only text, as its numbers are doubles.
-- ARGV[3]: the amount. ARGV[4..]: the staged expiry of a new counter.
local entry = inspect(entry_at(1))
local retry = retry_reply(entry)
if retry then return retry end
reclaim(entry)

if not entry.live then
  local lifespan = staged(4, entry)
  if lifespan.deadline > now then put(entry, ARGV[3], false, lifespan) end
  help_claim()
  lifespan.live = true
  return reply(YES, lifespan, ARGV[3])
end

if entry.foreign then error({ err = 'FOREIGN' }) end
if entry.id and (entry.size == 0 or entry.size > 20) then return reply(NOT_AN_INTEGER) end
local field = entry.type == 'hash' and (entry.id and '0' or 'value')
local sum = field and redis.pcall('HINCRBY', entry.key, field, ARGV[3])
  or redis.pcall('INCRBY', entry.key, ARGV[3])
if type(sum) == 'table' then
  if sum.err:find('overflow') then return reply(OVERFLOW) end
  return sum.err:find('not an integer') and reply(NOT_AN_INTEGER) or sum
end

local text = field and redis.call('HGET', entry.key, field) or redis.call('GET', entry.key)
if entry.id then put(entry, text, false, entry, entry.labels) else track(entry, text) end
return reply(YES, entry, text)

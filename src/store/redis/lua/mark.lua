-- Marks the source of a move to another slot, and gives its value. The mark is a field of the value,
-- so a plain SET removes it, and a plain GET fails and falls back on a script that sees it.
--
-- ARGV[3]: the longest stream to give whole. ARGV[4]: the mark. ARGV[5]: the token of the hold on a
-- longer stream.
local entry = inspect(entry_at(1))
-- This call is repeated if its reply was lost.
if entry.move == ARGV[4] then entry.move = nil end
local retry = retry_reply(entry)
if retry then return retry end
reclaim(entry)
if not entry.live then return reply(NO) end

local value = short_payload(entry, ARGV[3])
if not value and entry.id then hold(entry, ARGV[5]) end
if entry.type == 'string' then
  redis.call('UNLINK', entry.key)
  redis.call('HSET', entry.key, 'format', '1', 'value', value, 'boxed', 'move', 'move', ARGV[4])
  if entry.labels then redis.call('HSET', entry.key, 'labels', entry.labels) end
  redis.call('UNLINK', OWN .. 'labels:' .. entry.name)
  expire_at(entry.key, entry.deadline)
else
  redis.call('HSET', entry.key, 'move', ARGV[4])
end
return reply(YES, entry, value)

-- Writes a value, if its guard holds.
-- ARGV[3..4]: the guard. ARGV[5]: 'plain', 'boxed' or 'upload'. ARGV[6]: the value, or how many
-- fields the upload in KEYS[6] should have. ARGV[7..]: the staged expiry.
-- A move from another slot gives its ticket as one more key.
local ticket = KEYS[ARGV[5] == 'upload' and 7 or 6]
if ticket and redis.call('GET', ticket) ~= 'pending' then return reply(NO) end
local entry = entry_at(4)
reclaim(entry)
if ARGV[3] ~= 'always' or ARGV[11] or ticket then
  local retry = retry_reply(inspect(entry))
  if retry then return retry end
  if not holds(entry, ARGV[3], ARGV[4]) then return reply(NO) end
end
if ARGV[5] == 'upload' and redis.call('HLEN', KEYS[6]) ~= tonumber(ARGV[6]) then
  return redis.error_reply('ERR the upload stalled for too long, or was committed already')
end

local lifespan = staged(7, entry)
if lifespan.deadline <= now then
  -- The source of a move has expired meanwhile, so the target stays.
  if ticket then return reply(NO) end
  remove(entry)
elseif ARGV[5] == 'upload' then
  redis.call('UNLINK', entry.key)
  redis.call('RENAME', KEYS[6], entry.key)
  entry.type, entry.id, entry.foreign = 'hash', true, false
  set_lifespan(entry, lifespan)
else
  put(entry, ARGV[6], ARGV[5] == 'boxed', lifespan)
end
-- The ticket must outlast the source's mark, also if the two servers' clocks differ.
if ticket then redis.call('SET', ticket, 'done', 'PXAT', int(lifespan.cap + 86400000)) end
return reply(YES)

-- Reports entries that have expired. Gives their number, whether more may be due, the last event,
-- whether the keys from before the present settings have been tracked, and the milliseconds until the
-- next entry is due.
--
-- ARGV[3]: '1' to make this instance's settings the prefix's, even if it has others, and claim nothing.
-- ARGV[4..]: those settings, as `Claimer::claim` gives them.
if ARGV[3] == '1' or not events then
  if only ~= ARGV[8] then redis.call('HDEL', SETTINGS, 'scanned') end
  events, retention, only = ARGV[4], ARGV[5], ARGV[8]
  redis.call('HSET', SETTINGS, 'format', '2', 'events', events, 'retention', retention,
    'capacity', ARGV[6], 'capacity_bytes', ARGV[7], 'only', only, 'allowed', ARGV[7])
  redis.call('HDEL', SETTINGS, 'untrimmed')
end

local MOST = 256
local reported, seen = claim_due(now, ARGV[3] == '1' and 0 or MOST)
note_next_due()
local head, scanned = unpack(redis.call('HMGET', SETTINGS, 'head', 'scanned'))
local has_more = seen == MOST or budget <= 0
local is_scanned = scanned == '1' or scanned == only
return { reported, has_more and 1 or 0, head or '0-0', is_scanned and 1 or 0, math.max(next_due - now, 0) }

-- ARGV[3]: the longest stream to give whole. ARGV[4]: '1' to renew an idle deadline.
local entry = inspect(look(4))
settle(entry)
if not entry.live then return reply(NO) end
local foreign = envelope(entry)
if foreign then return foreign end

local renewed = math.min(now + entry.idle, entry.cap)
if ARGV[4] == '1' and entry.idle > 0 and (renewed - entry.deadline) * 100 >= entry.idle then
  entry.deadline = renewed
  redis.call('PEXPIREAT', entry.key, int(renewed))
  track(entry)
end
return reply(YES, entry, (not entry.id or entry.size <= tonumber(ARGV[3])) and payload(entry))

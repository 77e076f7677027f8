-- ARGV[3..4]: the guard. ARGV[5]: the longest value to give, or nothing for a plain delete.
-- The last step of a move has its mark in KEYS[6], and what that must hold in ARGV[6].
local entry = inspect(look(4))
local foreign = envelope(entry)
if foreign then return foreign end
if KEYS[6] then
  if redis.call('GET', KEYS[6]) ~= ARGV[6] then return reply(NO) end
  redis.call('UNLINK', KEYS[6])
end
local longest = tonumber(ARGV[5] or '')
settle(entry)
if not entry.live or not holds(entry, ARGV[3], ARGV[4]) then return reply(NO) end
if longest and (entry.size or 0) > longest then return reply(TOO_LARGE) end

local value = longest and payload(entry)
remove(entry)
return reply(YES, nil, value)

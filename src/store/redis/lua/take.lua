-- ARGV[3..4]: the guard. ARGV[5]: the longest value to give, or nothing for a plain delete.
local entry = inspect(look(4))
local foreign = envelope(entry)
if foreign then return foreign end
settle(entry)
if not entry.live or not holds(entry, ARGV[3], ARGV[4]) then return reply(NO) end
if ARGV[5] and (entry.size or 0) > tonumber(ARGV[5]) then return reply(TOO_LARGE) end

local value = ARGV[5] and payload(entry)
remove(entry)
return reply(YES, nil, value)

-- ARGV[3]: the longest stream to give whole, or nothing to give no value.
-- ARGV[4]: '1' to renew an idle deadline.
local entry = inspect(look(4))
settle(entry)
if not entry.live then return reply(NO) end
local foreign = envelope(entry)
if foreign then return foreign end

local value = ARGV[3] and (not entry.id or entry.size <= tonumber(ARGV[3])) and payload(entry)
if ARGV[4] == '1' then renew(entry) end
return reply(YES, entry, value)

-- Deletes an entry if its guard holds, and may give its value.
-- ARGV[3..4]: the guard. ARGV[5]: the longest value to give, or nothing for a plain delete.
local entry = inspect(entry_at(1))
local retry = retry_reply(entry)
if retry then return retry end
local longest = tonumber(ARGV[5] or '')
reclaim(entry)
if not entry.live or not holds(entry, ARGV[3], ARGV[4]) then return reply(NO) end
if longest and (entry.size or 0) > longest then return reply(TOO_LARGE) end

local value = longest and payload(entry)
remove(entry)
return reply(YES, nil, value)

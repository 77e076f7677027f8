-- Reads an entry's lifespan, and perhaps its value.
-- ARGV[3]: the longest stream to give whole, or nothing to give no value.
-- ARGV[4]: '1' to renew an idle deadline.
local entry = inspect(entry_at(1))
reclaim(entry)
if not entry.live then return reply(NO) end
local retry = envelope_reply(entry)
if retry then return retry end

local value = ARGV[3] and short_payload(entry, ARGV[3])
if ARGV[4] == '1' then renew(entry) end
return reply(YES, entry, value)

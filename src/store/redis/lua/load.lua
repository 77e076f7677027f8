-- Reads an entry's lifespan, and perhaps its value.
-- ARGV[3]: the longest stream to give whole, or nothing to give no value.
-- ARGV[4]: '1' to renew an idle deadline. ARGV[5]: the token of the hold on a longer stream.
local entry = inspect(entry_at(1))
reclaim(entry)
if not entry.live then return reply(NO) end
local retry = envelope_reply(entry)
if retry then return retry end

local value = ARGV[3] and short_payload(entry, ARGV[3])
if ARGV[3] and not value and entry.id then hold(entry, ARGV[5]) end
if ARGV[4] == '1' then renew(entry) end
return reply(YES, entry, value)

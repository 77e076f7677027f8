-- Replaces a live entry's expiry, if its guard holds.
-- ARGV[3..4]: the guard. ARGV[5..]: the staged expiry.
local entry = inspect(entry_at(4))
local retry = retry_reply(entry)
if retry then return retry end
reclaim(entry)
if not entry.live or not holds(entry, ARGV[3], ARGV[4]) then return reply(NO) end

local lifespan = staged(5, entry)
local needs_hash = lifespan.idle > 0 or entry.boxed or entry.id
if lifespan.deadline <= now then
  remove(entry)
elseif entry.foreign and needs_hash then
  error({ err = 'FOREIGN' })
elseif not entry.foreign and (entry.type == 'hash') ~= (needs_hash and true or false) then
  put(entry, payload(entry), false, lifespan)
else
  set_lifespan(entry, lifespan)
end
return reply(YES)

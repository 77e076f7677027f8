-- ARGV[3..4]: the guard. ARGV[5..]: the staged expiry.
local entry = inspect(look(4))
local foreign = envelope(entry)
if foreign then return foreign end
settle(entry)
if not entry.live or not holds(entry, ARGV[3], ARGV[4]) then return reply(NO) end

local life = staged(5, entry)
local needs_hash = life.idle > 0 or entry.boxed or entry.id
if life.deadline <= now then
  remove(entry)
elseif entry.foreign and needs_hash then
  error({ err = 'FOREIGN' })
elseif not entry.foreign and (entry.type == 'hash') ~= (needs_hash and true or false) then
  put(entry, payload(entry), false, life)
else
  set_lifespan(entry, life)
end
return reply(YES)

-- ARGV[3..4]: the guard. ARGV[5]: 'plain', 'boxed' or 'upload'. ARGV[6]: the value, or how many
-- fields the upload in KEYS[6] should have. ARGV[7..]: the staged expiry.
local entry = look(4)
settle(entry)
if ARGV[3] ~= 'always' or ARGV[11] then
  local foreign = envelope(inspect(entry))
  if foreign then return foreign end
  if not holds(entry, ARGV[3], ARGV[4]) then return reply(NO) end
end
if ARGV[5] == 'upload' and redis.call('HLEN', KEYS[6]) ~= tonumber(ARGV[6]) then
  return redis.error_reply('ERR the upload stalled for too long, or was committed already')
end

local life = staged(7, entry)
if life.deadline <= now then
  remove(entry)
elseif ARGV[5] == 'upload' then
  redis.call('UNLINK', entry.key)
  redis.call('RENAME', KEYS[6], entry.key)
  entry.type, entry.id, entry.foreign = 'hash', true, false
  set_lifespan(entry, life)
else
  put(entry, ARGV[6], ARGV[5] == 'boxed', life)
end
return reply(YES)

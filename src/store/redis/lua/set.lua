-- A plain SET that also tracks its key. It costs the server far less than `write.lua`, and leaves the
-- write to that script if there is anything to claim. Gives which keys make events, or else nothing.
-- ARGV[3]: the value. ARGV[4]: its time to live.
local entry = { name = KEYS[3]:sub(#PREFIX + 1), deadline = now + ARGV[4] }
if events then
  local due = tonumber(redis.call('ZSCORE', DUE, entry.name))
  if is_polling_behind or due and due <= now then return end
end
redis.call('SET', KEYS[3], ARGV[3], 'PXAT', int(entry.deadline))
track(entry, ARGV[3])
return only

-- Ends a move to another slot at its source. ARGV[3]: the mark. ARGV[4]: '1' if the move is done.
local entry = inspect(entry_at(1))
if entry.move ~= ARGV[3] then return end
if ARGV[4] == '1' then
  remove(entry)
elseif entry.boxed == 'move' then
  put(entry, payload(entry), false, entry, entry.labels)
else
  redis.call('HDEL', entry.key, 'move')
end

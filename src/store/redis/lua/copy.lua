-- Copies or moves an entry within one slot.
-- ARGV[3]: '1' to remove the source.
local source, target = inspect(entry_at(1)), inspect(entry_at(2))
local retry = retry_reply(source) or target.move and reply(MOVING, target)
if retry then return retry end
reclaim(source)
if not source.live then return reply(NO) end
if source.key == target.key then return reply(YES) end

reclaim(target)
remove(target)
if ARGV[3] == '1' then
  redis.call('RENAME', source.key, target.key)
  if source.held then redis.call('HSET', OWN .. 'held:' .. source.held, 'owner', target.name) end
  untrack(source)
  unlabel(source)
else
  redis.call('COPY', source.key, target.key)
  if source.held then rejoin(target.key, source.held, 'COPY') end
end
redis.call('UNLINK', OWN .. 'labels:' .. target.name)
target = inspect(entry_at(2))
target.labels = source.labels
track(target)
label(target)
help_claim()
return reply(YES)

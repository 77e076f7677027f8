-- ARGV[3]: '1' to remove the source.
local source, target = inspect(look(4)), look(6)
local foreign = envelope(source)
if foreign then return foreign end
settle(source)
if not source.live then return reply(NO) end
if source.key == target.key then return reply(YES) end

settle(target)
remove(target)
if ARGV[3] == '1' then
  redis.call('RENAME', source.key, target.key)
  untrack(source)
else
  redis.call('COPY', source.key, target.key)
end
track(inspect(look(6)))
return reply(YES)

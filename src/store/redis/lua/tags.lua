-- The tag indexes. Each bucket has one for each tag: a sorted set of its entries by deadline, which
-- expires with the last of them. So an entry and its indexes change in one step.

local function expire_at(key, deadline)
  if deadline >= NEVER then return redis.call('PERSIST', key) end
  redis.call('PEXPIREAT', key, int(deadline))
end

local function fit_expiry(index)
  local last = tonumber(redis.call('ZRANGE', index, -1, -1, 'WITHSCORES')[2])
  if last then expire_at(index, math.max(last, now + 1)) end
end

-- Corrects the member `name` of the index of `tag`, and gives its entry if that carries the tag.
local function review(tag, name)
  local entry = inspect(entry_named(name))
  if tags_of(entry.labels)[tag] then
    redis.call('ZADD', index_of(tag), int(entry.deadline), name)
    return entry
  end
  reclaim(entry)
  redis.call('ZREM', index_of(tag), name)
end

-- Records the entry's labels and its deadline. It clears out more expired members than it adds.
local function label(entry)
  if not entry.labels then return end
  if entry.type == 'string' then
    local beside = OWN .. 'labels:' .. entry.name
    redis.call('SET', beside, entry.labels)
    expire_at(beside, entry.deadline)
  end
  for tag in pairs(tags_of(entry.labels)) do
    local index = index_of(tag)
    redis.call('ZADD', index, int(entry.deadline), entry.name)
    for _, name in ipairs(redis.call('ZRANGE', index, '-inf', int(now), 'BYSCORE', 'LIMIT', 0, 3)) do
      review(tag, name)
    end
    fit_expiry(index)
  end
end

local function unlabel(entry)
  if not entry.indexed then return end
  if entry.type == 'string' then redis.call('UNLINK', OWN .. 'labels:' .. entry.name) end
  for tag in pairs(tags_of(entry.indexed)) do
    redis.call('ZREM', index_of(tag), entry.name)
    fit_expiry(index_of(tag))
  end
  entry.indexed = nil
end


-- Changing an entry, with its shadow, its due time and its tags. The entry must have been inspected.

local function remove(entry)
  redis.call('UNLINK', entry.key)
  untrack(entry)
  unlabel(entry)
end

-- Reads `after until idle` from ARGV, as a lifespan that starts now. Its first deadline is no later
-- than `latest`.
local function terms(index, latest)
  local cap = math.min(now + ARGV[index], tonumber(ARGV[index + 1]), NEVER)
  local idle = tonumber(ARGV[index + 2])
  local deadline = math.min(now + idle, cap, latest)
  return { deadline = deadline, idle = deadline < cap and idle or 0, cap = cap }
end

-- Reads a staged expiry from ARGV: the latest first deadline, the terms for a fresh value, and with
-- `Keep`, the terms that bound the lifespan which is taken over.
local function staged(index, entry)
  local latest = tonumber(ARGV[index])
  local lifespan = terms(index + 1, latest)
  if ARGV[index + 4] ~= '' and entry.live then
    lifespan = terms(index + 4, latest)
    if lifespan.idle == 0 or (entry.idle > 0 and entry.idle < lifespan.idle) then
      lifespan.idle = entry.idle
    end
    lifespan.deadline = math.min(lifespan.deadline, entry.deadline)
    lifespan.cap = math.min(lifespan.cap, entry.cap)
  end
  return lifespan
end

-- Makes chunks that downloads hold last as long as their entry, and as long as any hold.
local function keep_chunks(held, deadline)
  if held then expire_at(OWN .. 'held:' .. held, math.max(deadline, now + HOLD)) end
end

-- The key's expiry is set last: on Redis 7.0 time passes in a script, so the key may go at once.
local function set_lifespan(entry, lifespan, value)
  entry.deadline, entry.idle, entry.cap = lifespan.deadline, lifespan.idle, lifespan.cap
  if entry.type == 'hash' and lifespan.idle > 0 then
    redis.call('HSET', entry.key, 'idle', int(lifespan.idle), 'cap', int(lifespan.cap))
  elseif entry.type == 'hash' and not entry.foreign then
    redis.call('HDEL', entry.key, 'idle', 'cap')
  end
  track(entry, value)
  label(entry)
  keep_chunks(entry.held, lifespan.deadline)
  expire_at(entry.key, lifespan.deadline)
end

-- Moves an idle deadline after a read, unless it would gain under 1% of the idle time.
local function renew(entry)
  local renewed = math.min(now + entry.idle, entry.cap)
  if entry.idle == 0 or (renewed - entry.deadline) * 100 < entry.idle then return end
  entry.deadline = renewed
  track(entry)
  label(entry)
  keep_chunks(entry.held, renewed)
  expire_at(entry.key, renewed)
end

-- A value is its own bytes, unless it needs more than the server's expiry, looks like an envelope, or
-- has labels and is no counter. In a hash, a plain SET removes the labels with the value.
local function put(entry, value, boxed, lifespan, labels)
  unlabel(entry)
  entry.id, entry.held, entry.foreign, entry.labels = nil, nil, false, labels
  -- A plain GET would miss the content type of a counter.
  local counter = is_counter(value) and not (labels and next(labels_of(labels, 3)))
  if boxed or lifespan.idle > 0 or labels and not counter then
    entry.type = 'hash'
    redis.call('UNLINK', entry.key)
    redis.call('HSET', entry.key, 'format', '1', 'value', value)
    if boxed then redis.call('HSET', entry.key, 'boxed', '1') end
    if labels then redis.call('HSET', entry.key, 'labels', labels) end
    return set_lifespan(entry, lifespan, value)
  elseif lifespan.deadline >= NEVER then
    redis.call('SET', entry.key, value)
  else
    redis.call('SET', entry.key, value, 'PXAT', int(lifespan.deadline))
  end
  -- The labels of an earlier counter outlive a plain SET, and must not pass to this one.
  if counter then redis.call('UNLINK', OWN .. 'labels:' .. entry.name) end
  entry.type, entry.deadline, entry.cap = 'string', lifespan.deadline, lifespan.cap
  track(entry, value)
  label(entry)
end


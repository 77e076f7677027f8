-- Makes a write to each entry, if all their guards hold. A script that fails is not rolled back, so
-- all that can fail comes before the first write.
--
-- ARGV[3]: the ticket of a move from another slot, or ''. Then, for each entry, the arguments that
-- `Write` in `commands/write_args.rs` gives.
local ARGS_PER_WRITE = 14
local ticket = ARGV[3] ~= '' and ARGV[3]
if ticket and redis.call('GET', ticket) ~= 'pending' then return reply(NO) end

local writes = {}
for number = 1, #KEYS - 2 do
  local at = 4 + (number - 1) * ARGS_PER_WRITE
  local guard, expected, action, content, upload, labels, keeps_labels = unpack(ARGV, at, at + 6)
  local entry = inspect(entry_at(number))
  local replaces_blindly = guard == 'always' and action ~= 'expire' and action ~= 'delete'
    and keeps_labels == '0' and ARGV[at + 11] == '' and not ticket
  local retry = not replaces_blindly and retry_reply(entry)
  if retry then return retry end
  reclaim(entry)
  if not holds(entry, guard, expected) then return reply(NO) end
  if not entry.live and (action == 'expire' or action == 'delete' and guard ~= 'always') then
    return reply(NO)
  end
  if action == 'upload' and redis.call('HLEN', upload) ~= tonumber(content) then
    return redis.error_reply('ERR the upload stalled for too long, or was committed already')
  end

  local lifespan = staged(at + 7, entry)
  if lifespan.deadline <= now then
    -- The source of a move has expired meanwhile, so the target stays.
    if ticket then return reply(NO) end
    action = 'delete'
  elseif action == 'expire' and entry.foreign and lifespan.idle > 0 then
    error({ err = 'FOREIGN' })
  end
  if keeps_labels == '1' and entry.live then labels = entry.labels end
  writes[number] = { entry, action, content, upload, labels ~= '' and labels, lifespan }
end

local function change_expiry(entry, lifespan)
  local is_hash = entry.type == 'hash'
  if entry.foreign or entry.boxed or entry.id or is_hash == (lifespan.idle > 0) then
    return set_lifespan(entry, lifespan)
  end
  -- A value with labels stays a hash, unless it is a counter.
  if is_hash and entry.labels and redis.call('HSTRLEN', entry.key, 'value') > 20 then
    return set_lifespan(entry, lifespan)
  end
  put(entry, payload(entry), false, lifespan, entry.labels)
end

local function commit_upload(entry, upload, lifespan, labels)
  unlabel(entry)
  redis.call('UNLINK', entry.key)
  redis.call('RENAME', upload, entry.key)
  if labels then redis.call('HSET', entry.key, 'labels', labels) end
  entry.type, entry.id, entry.held, entry.foreign, entry.labels = 'hash', true, nil, false, labels
  set_lifespan(entry, lifespan)
end

for _, write in ipairs(writes) do
  local entry, action, content, upload, labels, lifespan = unpack(write, 1, 6)
  if action == 'delete' then
    remove(entry)
  elseif action == 'expire' then
    change_expiry(entry, lifespan)
  elseif action == 'upload' then
    commit_upload(entry, upload, lifespan, labels)
  else
    put(entry, content, action == 'boxed', lifespan, labels)
  end
  -- The ticket must outlast the source's mark, also if the two servers' clocks differ.
  if ticket then redis.call('SET', ticket, 'done', 'PXAT', int(lifespan.cap + 86400000)) end
end
help_claim()
return reply(YES)

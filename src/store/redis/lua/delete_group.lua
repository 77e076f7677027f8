-- Removes the group ARGV[3]. Says whether it existed, and whether it has to be called again.
local group = all_groups()[ARGV[3]]
if not group then return { 0, 0 } end
while budget > 0 do
  local id = redis.call('ZRANGE', group.leases, 0, 0)[1]
  if not id then
    redis.call('XGROUP', 'DESTROY', LOG, ARGV[3])
    return { 1, 0 }
  end
  release(ARGV[3], id)
end
return { 1, 1 }

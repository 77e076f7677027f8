-- Ends a lease. Trimming may have passed over its event, which then goes with its last lease.
local function release(name, id)
  redis.call('ZREM', OWN .. 'leases:' .. name, id)
  redis.call('HDEL', OWN .. 'attempts:' .. name, id)
  budget = budget - STEP
  if count_of(id) > count_of(id_setting('trimmed')) or is_leased(id) then return end
  local event = first_event(id, id)
  if event then drop(event) end
end


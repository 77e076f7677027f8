-- Each group with the number of events that it has yet to acknowledge.
local function backlogs()
  local head, trimmed, found = count_of(id_setting('head')), count_of(id_setting('trimmed')), {}
  for name, group in pairs(all_groups()) do
    local unseen = math.max(head - math.max(count_of(group.position), trimmed), 0)
    found[#found + 1] = { name, unseen + group.pending + redis.call('ZCARD', group.leases) }
  end
  return found
end


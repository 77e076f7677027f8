local statuses = {}
for index = 4, #KEYS, 2 do
  local entry = inspect(look(index))
  statuses[#statuses + 1] = suspect(entry) and MAYBE_ENVELOPE or entry.live and YES or NO
end
return { now, statuses }

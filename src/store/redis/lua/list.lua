-- Says of each entry whether it is live.
local statuses = {}
for number = 1, #KEYS - 2 do
  local entry = inspect(entry_at(number))
  statuses[#statuses + 1] = maybe_envelope(entry, true) and MAYBE_ENVELOPE
    or entry.move and MOVING or entry.live and YES or NO
end
return { now, statuses }

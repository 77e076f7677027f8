-- Deletes each entry.
for number = 1, #KEYS - 2 do
  local entry = inspect(entry_at(number))
  reclaim(entry)
  if entry.live then remove(entry) end
end

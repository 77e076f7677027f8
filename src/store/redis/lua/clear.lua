-- Deletes each entry.
for index = 4, #KEYS, 2 do
  local entry = entry_at(index)
  reclaim(entry)
  if entry.live then remove(entry) end
end

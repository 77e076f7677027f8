for index = 4, #KEYS, 2 do
  local entry = look(index)
  settle(entry)
  if entry.live then remove(entry) end
end

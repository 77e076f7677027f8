-- Tracks entries that were written without being tracked. Gives how many of them it got through.
for number = 1, #KEYS - 2 do
  claim(entry_at(number))
  if budget <= 0 then return number end
end
return #KEYS - 2

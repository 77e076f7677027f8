-- Gives a page of the bucket's entries that carry a tag, and apart from them those that are being moved.
-- ARGV[3]: the tag. ARGV[4]: the cursor.
local tag = ARGV[3]
local cursor, members = unpack(redis.call('ZSCAN', index_of(tag), ARGV[4], 'COUNT', 200))
local found, moving = {}, {}
for at = 1, #members, 2 do
  local entry = review(tag, members[at])
  if entry then table.insert(entry.move and moving or found, entry.name) end
end
if #members > 0 then fit_expiry(index_of(tag)) end
return { cursor, found, moving }

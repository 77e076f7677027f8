-- Stands in for the parts that write, on a server that takes no writes.
local function reclaim() end
local function renew() end
local function hold() end
local function fit_expiry() end

local function review(tag, name)
  local entry = inspect(entry_named(name))
  return tags_of(entry.labels)[tag] and entry
end


-- Stands in for `change.lua` on a server that takes no writes.
local function reclaim() end
local function renew() end

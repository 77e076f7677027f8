-- The start of most scripts: the keys of one bucket, and the server's time.
--
-- KEYS[1] is what our own keys start with, KEYS[2] the settings, and the rest are value keys. Other
-- keys are named from these, and are in the same slot. KEYS[1] never exists, so a Cluster turns the
-- whole script away while that slot migrates.
-- ARGV[1]: what precedes the user's key in a value key.
-- ARGV[2]: how many of the first entries the client has found to be no envelopes.
local OWN, SETTINGS, PREFIX = KEYS[1], KEYS[2], ARGV[1]
local DUE, LOG = OWN .. 'due', OWN .. 'log'
local NEVER = 253402300800000
-- For how long a hold keeps the chunks of a stream. `holds.lua` describes holds.
local HOLD = 660000

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local events, retention, only, next_due =
  unpack(redis.call('HMGET', SETTINGS, 'events', 'retention', 'only', 'next_due'))
-- Every poller looks at the due set by this time, or has been woken.
next_due = tonumber(next_due) or 0
-- The prefixes of the keys that make events, each after its length. The default is the empty prefix.
only = events and (only or '\0\0\0\0') or ''

-- A script holds the server, so one that works through a list stops once it has used up this budget.
-- Each step costs the bytes that it copies, and STEP more.
local budget, STEP = 2 * 1024 * 1024, 4096

-- Lua would print a large number with an exponent.
local function int(number)
  return string.format('%d', number)
end


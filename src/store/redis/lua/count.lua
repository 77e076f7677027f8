-- An increment of a string that makes no event. It costs the server far less than `increment.lua`, and
-- gives nothing, with nothing changed, where it needs that script. The keys and ARGV[1] are as in
-- `bucket.lua`. ARGV[3]: the amount. ARGV[4]: the time to live of a new counter.
local key, time = KEYS[3], redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local deadline = redis.call('PEXPIRETIME', key)
if deadline == -2 then
  deadline = now + ARGV[4]
  redis.call('SET', key, ARGV[3], 'PXAT', string.format('%d', deadline))
  -- The labels of an earlier counter must not pass to this one.
  redis.call('UNLINK', KEYS[1] .. 'labels:' .. key:sub(#ARGV[1] + 1))
  return { ARGV[3], now, deadline }
end
if deadline ~= -1 and deadline <= now then return end
local sum = redis.pcall('INCRBY', key, ARGV[3])
if type(sum) == 'table' then return end
-- Lua's numbers are exact only up to 2^53.
return { math.abs(sum) < 2 ^ 53 and sum or redis.call('GET', key), now, deadline }

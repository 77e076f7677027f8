-- Cancels the move whose ticket is KEYS[1] unless it is done, and gives the state from before.
local state = redis.call('GET', KEYS[1])
if state == 'pending' then redis.call('UNLINK', KEYS[1]) end
return state

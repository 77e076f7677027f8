-- Renews or ends a hold, and ends some that have lapsed. Gives 1 if there may be more of those.
-- ARGV[3]: 'renew', 'end' or nothing. ARGV[4]: the name of the held chunks. ARGV[5]: the token.
if ARGV[3] == 'renew' then add_hold(ARGV[4], ARGV[5]) end
if ARGV[3] == 'end' then end_hold(ARGV[4] .. ' ' .. ARGV[5]) end
return end_lapsed_holds() and 1 or 0

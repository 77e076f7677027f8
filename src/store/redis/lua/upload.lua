-- Adds fields to the upload in KEYS[1]. ARGV[1]: how long it may now stall. ARGV[2..]: the fields.
redis.call('HSET', KEYS[1], unpack(ARGV, 2))
return redis.call('PEXPIRE', KEYS[1], ARGV[1])

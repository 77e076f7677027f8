-- Acknowledges an event. ARGV[3]: the group. ARGV[4]: the event's id.
release(ARGV[3], ARGV[4])

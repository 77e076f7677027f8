local entry = inspect(look(4))
settle(entry)
return envelope(entry) or reply(entry.live and YES or NO, entry)

-- Changes nothing. Like the other scripts, it uses the library `struct` and a key that is not declared.
return redis.call('EXISTS', DUE) + #struct.pack('>I4', 0)

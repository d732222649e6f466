-- Replaces a record if it still equals the old one. Each side is a flag that says whether there is
-- a record, then its bytes. With no `#!lua` line, a server that is full still lets it delete.
local table, key = KEYS[1], ARGV[1]
local old, new = ARGV[2] == '1' and ARGV[3], ARGV[4] == '1' and ARGV[5]

if redis.call('HGET', table, key) ~= old then
  return 0
end
if new then
  redis.call('HSET', table, key, new)
else
  redis.call('HDEL', table, key)
end
return 1

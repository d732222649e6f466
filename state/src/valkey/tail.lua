-- The last bytes of a record, or nothing if there is none.
local record = redis.call('HGET', KEYS[1], ARGV[1])
return record and string.sub(record, -tonumber(ARGV[2]))

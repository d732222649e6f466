#!lua
-- Counts one call in an agent's sliding hour, by the server's clock.
-- Returns whether the agent is suspended, its calls in the hour, and the seconds until there is
-- room: 0 if this call was counted.
--
-- `totals` holds the number of calls ever counted. `seconds` has a member for each second that saw
-- a call, scored with the total before it, so its size depends on neither the cap nor the calls.
local suspensions, totals, seconds = KEYS[1], KEYS[2], KEYS[3]
local agent, cap = ARGV[1], tonumber(ARGV[2])
local HOUR = 3600
local now = tonumber(redis.call('TIME')[1])

local function entry(rank)
  local found = redis.call('ZRANGE', seconds, rank, rank, 'WITHSCORES')
  return tonumber(found[1]), tonumber(found[2])
end

-- If the clock was set back, calls from its future count as made now.
local newest, before = entry(-1)
local moved
while newest and newest > now do
  redis.call('ZREM', seconds, newest)
  moved = before
  newest, before = entry(-1)
end
if moved then
  redis.call('ZADD', seconds, 'NX', moved, now)
end

local oldest, expired = entry(0)
while oldest and oldest + HOUR < now do
  redis.call('ZREM', seconds, oldest)
  oldest, expired = entry(0)
end

local total = tonumber(redis.call('HGET', totals, agent) or 0)
local calls = total - (expired or total)
local suspended = math.max(unpack(redis.call('SMISMEMBER', suspensions, agent, '*')))
if suspended == 0 and calls < cap then
  redis.call('ZADD', seconds, 'NX', total, now)
  redis.call('HINCRBY', totals, agent, 1)
  return { 0, calls + 1, 0 }
end

local blocking = redis.call('ZRANGE', seconds, total - cap, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, 1)[1]
return { suspended, calls, tonumber(blocking or now) + HOUR + 1 - now }

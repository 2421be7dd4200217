-- Runs a batch of one process's operations, atomically, and answers each. ARGV: its lease, the lease that it replaces
-- or '', the lease's milliseconds, and the operations as JSON. Times come from Reach's clock; only expiry is Redis's.
local lease, replaced = ARGV[1], ARGV[2]
local run = {}

local function leased(name)
  return redis.call('EXISTS', 'reach:lease:' .. name) == 1
end

-- A ticket is its process's lease and a number, and is void once that lease has gone.
local function valid(ticket)
  return leased(string.match(ticket, '^%x+'))
end

-- A window lists when its hits expire, newest first. Gives the fullest limit and the wait, or counts against all.
function run.take(now, limits)
  local fullest, latest = false, now
  for _, limit in ipairs(limits) do
    local key, calls = 'reach:rate:' .. limit[1], limit[2]
    local oldest = redis.call('LLEN', key) >= calls and tonumber(redis.call('LINDEX', key, -1))
    if oldest and oldest > latest then fullest, latest = limit[1], oldest end
  end
  if fullest then return { fullest, latest - now } end
  for _, limit in ipairs(limits) do
    local key, seconds = 'reach:rate:' .. limit[1], limit[3]
    redis.call('LPUSH', key, now + seconds)
    -- Two may leave for each that comes, so a large limit holds little more than its live hits.
    for _ = 1, 2 do
      if tonumber(redis.call('LINDEX', key, -1)) > now then break end
      redis.call('RPOP', key)
    end
    redis.call('EXPIRE', key, seconds + 60)
  end
  return false
end

-- A queue holds tickets in order of arrival, and the first `limit` of them have the slots.
local function has_slot(queue, ticket, limit)
  redis.call('ZADD', queue, 'NX', redis.call('INCR', 'reach:arrivals'), ticket)
  if redis.call('ZRANK', queue, ticket) < limit then return true end
  local known = {}
  for _, ahead in ipairs(redis.call('ZRANGE', queue, 0, limit - 1)) do
    local owner = string.match(ahead, '^%x+')
    if known[owner] == nil then known[owner] = leased(owner) end
    if not known[owner] then redis.call('ZREM', queue, ahead) end
  end
  return redis.call('ZRANK', queue, ticket) < limit
end

-- A tool's breaker has a circuit for each share. The rules are those of `Breaker` in execution/breaker.py.
local function circuit_of(tool, share)
  return 'reach:circuit:' .. tool .. '\n' .. share
end

-- Gives true for a slot, false while queued, or the seconds for which the breaker stays open.
function run.enter(now, number, queue, limit, tool, shares)
  local ticket, probed, refusal = lease .. ':' .. number, {}, false
  if redis.call('EXISTS', 'reach:open:' .. tool) == 1 then
    for _, share in ipairs(shares) do
      local open_until, probe = unpack(redis.call('HMGET', circuit_of(tool, share), 'until', 'probe'))
      if open_until then
        local wait = tonumber(open_until) - now
        if wait > 0 or (probe and probe ~= ticket and valid(probe)) then refusal = math.max(refusal or 0, wait) end
        table.insert(probed, circuit_of(tool, share))
      end
    end
  end
  if refusal then return refusal end
  for _, circuit in ipairs(probed) do redis.call('HSET', circuit, 'probe', ticket) end
  return has_slot('reach:queue:' .. queue, ticket, limit)
end

-- Puts back, ahead of all that wait, a slot that was taken under an earlier lease.
function run.hold(number, queue)
  redis.call('ZADD', 'reach:queue:' .. queue, 0, lease .. ':' .. number)
  return false
end

-- A closed breaker counts attempts in fields such as `ok:<second>`. Drops the old ones, and adds up the rest.
local function recent(breaker, now, policy)
  local window = policy.window
  local counts, fields = { ok = 0, failed = 0 }, redis.call('HGETALL', breaker)
  for index = 1, #fields, 2 do
    local kind, second = string.match(fields[index], '^(%a+):(%d+)$')
    if kind and tonumber(second) <= math.floor(now) - math.max(window, 1) then
      redis.call('HDEL', breaker, fields[index])
    elseif kind then
      counts[kind] = counts[kind] + tonumber(fields[index + 1])
    end
  end
  redis.call('EXPIRE', breaker, math.ceil(window + policy.idle))
  return counts.ok, counts.failed
end

-- Notes a failure of `member`, and gives whether others than the worst member have failed since the last success.
local function widespread(breaker, member, policy)
  local failing, total, most = cjson.decode(redis.call('HGET', breaker, 'failing') or '{}'), 0, 0
  failing[member] = (failing[member] or 0) + 1
  for _, count in pairs(failing) do total, most = total + count, math.max(most, count) end
  if total - most <= policy.confirmations then redis.call('HSET', breaker, 'failing', cjson.encode(failing)) end
  return total - most >= policy.confirmations
end

local function trips(breaker, member, now, verdict, policy)
  local failed, timeouts = verdict ~= 'ok', 0
  local count = redis.call('HINCRBY', breaker, (failed and 'failed:' or 'ok:') .. math.floor(now), 1)
  if verdict == 'timed out' then
    timeouts = redis.call('HINCRBY', breaker, 'timeouts', 1)
  else
    redis.call('HDEL', breaker, 'timeouts', failed and 'timeouts' or 'failing')
  end
  if not failed and count > 1 then return false end
  local successes, failures = recent(breaker, now, policy)
  if not failed or (member and not widespread(breaker, member, policy) and verdict ~= 'unreachable') then return false end
  local calls = successes + failures
  return timeouts >= policy.timeouts or (calls >= policy.calls and failures >= calls * policy.failure_rate)
end

local function open_circuit(now, tool, share, policy)
  local circuit, seconds = circuit_of(tool, share), math.ceil(policy.open_for + policy.idle)
  redis.call('DEL', circuit)
  redis.call('HSET', circuit, 'until', now + policy.open_for)
  redis.call('EXPIRE', circuit, seconds)
  redis.call('SADD', 'reach:opened', tool)
  redis.call('ZADD', 'reach:open:' .. tool, now + seconds, share)
end

-- Gives whether any of a tool's circuits is open, after dropping those of callers that have gone.
local function is_open(now, tool)
  for _, share in ipairs(redis.call('ZRANGEBYSCORE', 'reach:open:' .. tool, '-inf', now)) do
    redis.call('DEL', circuit_of(tool, share))
    redis.call('ZREM', 'reach:open:' .. tool, share)
  end
  return redis.call('EXISTS', 'reach:open:' .. tool) == 1
end

-- Frees the slot, tells the breaker how the attempt went, and gives whether it is now open for any caller.
function run.leave(now, number, queue, tool, shares, verdict, policy)
  local ticket, probed, counts = lease .. ':' .. number, {}, verdict ~= cjson.null
  redis.call('ZREM', 'reach:queue:' .. queue, ticket)
  if is_open(now, tool) then
    for level, share in ipairs(shares) do
      local open_until, probe = unpack(redis.call('HMGET', circuit_of(tool, share), 'until', 'probe'))
      probed[level] = probe == ticket
      if probed[level] then redis.call('HDEL', circuit_of(tool, share), 'probe') elseif open_until then counts = false end
    end
  end
  local explained = false
  for level = counts and #shares or 0, 1, -1 do
    local share = shares[level]
    if not probed[level] then
      if trips(circuit_of(tool, share), shares[level + 1], now, verdict, policy) then
        open_circuit(now, tool, share, policy)
      end
    elseif verdict == 'ok' then
      redis.call('DEL', circuit_of(tool, share))
      redis.call('ZREM', 'reach:open:' .. tool, share)
    elseif verdict == 'unreachable' or not explained then
      open_circuit(now, tool, share, policy)
      explained = true
    end
  end
  return redis.call('EXISTS', 'reach:open:' .. tool) == 1
end

-- Gives, as a table's keys, the breakers that are open for any caller.
function run.opened(now)
  local open = {}
  for _, tool in ipairs(redis.call('SMEMBERS', 'reach:opened')) do
    if is_open(now, tool) then open[tool] = true else redis.call('SREM', 'reach:opened', tool) end
  end
  return open
end

-- Gives false if Redis has kept nothing from before.
function run.remembers()
  return redis.call('SETNX', 'reach:arrivals', 0) == 0
end

if replaced ~= '' then
  redis.call('DEL', 'reach:lease:' .. replaced)
elseif not leased(lease) then
  return false
end
redis.call('SET', 'reach:lease:' .. lease, 1, 'PX', ARGV[3])

local answers = {}
for index, operation in ipairs(cjson.decode(ARGV[4])) do
  answers[index] = run[operation[1]](unpack(operation, 2))
end
return #answers == 0 and '[]' or cjson.encode(answers)

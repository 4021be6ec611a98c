-- Everything that we do in Redis, as functions that each run atomically on a batch.
-- ARGV is the function's name, the prefix of our keys, and then its arguments.
--
--   queue:NAME         stream  {TRACKED: id} for a tracked message, else {body, content_type}
--   delayed:NAME       zset    ids by when they are due, in microseconds
--   task:ID            hash    a record: (i)ndex, (m)eta, (b)ody, (d)elay, (u)pdated, (w)orker,
--                              (s)tarted, (r)esult
--   index:STATE:QUEUE  zset    ids by stamp, or for successes by when they expire
--   totals:QUEUE       hash    counters
--   key:KEY            string  '=' and a value, or '?' and the owner of a claim
--   subscribers:TOPIC  hash    name to 1, or to 0 once removed
--   queues, heartbeats, heartbeat-times, clock, format
--
-- A plain queue is the stream of its own name, with no prefix. A settled entry is deleted,
-- unless another group reads that stream too, and nothing else ever trims a stream.

local call, prefix, GROUP, FORMAT = redis.call, ARGV[2], 'pug', 1
local TRACKED = prefix .. 'task'
local STATES = {'queued', 'scheduled', 'running', 'succeeded', 'dead'}

local stored = call('MGET', prefix .. 'format', prefix .. 'clock')
if stored[1] and tonumber(stored[1]) > FORMAT then
  return redis.error_reply('ERR a later release wrote this data, so upgrade pug-async')
end
local time = call('TIME')
local now = time[1] * 1000000 + time[2]
local first_stamp = math.max(now, tonumber(stored[2]) or 0)
local stamp = first_stamp

local function digits(number) return string.format('%d', number) end

local function stream_of(queue)
  return string.sub(queue, 1, 6) == 'plain:' and string.sub(queue, 7) or prefix .. 'queue:' .. queue
end

local function as_table(pairs_list)
  local found = {}
  for i = 1, #pairs_list, 2 do found[pairs_list[i]] = pairs_list[i + 1] end
  return found
end

-- Changes to indexes and totals gather here, and are written with a command for each key.
local leaving, joining, moved, totals, queues, ended = {}, {}, {}, {}, {}, {}

local function append(lists, key, a, b)
  local list = lists[key]
  if not list then list = {}; lists[key] = list end
  list[#list + 1] = a
  list[#list + 1] = b
end

local function write_indexes()
  for index, ids in pairs(leaving) do call('ZREM', prefix .. 'index:' .. index, unpack(ids)) end
  for index, scored in pairs(joining) do
    local key = prefix .. 'index:' .. index
    call('ZADD', key, unpack(scored))
    if string.sub(index, 1, 9) == 'succeeded' then
      local expired = math.min(call('ZCOUNT', key, 0, digits(now)), 2000)
      if expired > 0 then call('ZREMRANGEBYRANK', key, 0, expired - 1) end
    end
  end
  leaving, joining, moved = {}, {}, {}
end

-- Moves an id between indexes, and returns its new stamp.
local function move(id, from, to, ttl)
  if moved[id] then write_indexes() end
  moved[id], stamp = true, stamp + 1
  local text = digits(stamp)
  if from then append(leaving, from, id) end
  append(joining, to, ttl and digits(stamp + ttl * 1000) or text, id)
  return text
end

local function succeeded(index) return index and string.sub(index, 1, 9) == 'succeeded' end

local function count(queue, name)
  local own = totals[queue]
  if not own then own = {}; totals[queue] = own; queues[queue] = true end
  own[name] = (own[name] or 0) + 1
end

-- A change is eight arguments: id, queue, state, meta, body, delay or ttl in ms, result, and the
-- stamp that it replaces. Returns whether it was made.
local CHANGE = 8
local function record(at, new)
  local id, queue, state, meta, body, span, result, replaces = unpack(ARGV, at, at + CHANGE - 1)
  local key, index = prefix .. 'task:' .. id, state .. ':' .. queue
  if meta ~= '' then
    local old = call('HMGET', key, 'i', 'u')
    if succeeded(old[1]) or (new and (old[2] or '0') ~= replaces) then return false end
    if state == 'succeeded' then
      call('HSET', key, 'i', index, 'u', move(id, old[1], index, span), 'r', result)
      if not old[1] then call('HSET', key, 'm', meta) end
      call('PEXPIRE', key, span)
    else
      call('HSET', key, 'i', index, 'u', move(id, old[1], index), 'm', meta, 'b', body, 'd', span)
    end
    queues[queue] = true
    if state == 'succeeded' or state == 'dead' then ended[#ended + 1] = id end
  end
  if not new then
    count(queue, (state == 'succeeded' or state == 'dead') and state .. '_total' or 'retried_total')
  end
  return true
end

local function enqueue(at)
  local id, queue, state = ARGV[at], ARGV[at + 1], ARGV[at + 2]
  if state == 'queued' then
    call('XADD', stream_of(queue), '*', TRACKED, id)
  elseif state == 'scheduled' then
    call('ZADD', prefix .. 'delayed:' .. queue, digits(now + ARGV[at + 5] * 1000), id)
  end
end

local function add_plain(queue, body, content_type)
  call('XADD', stream_of(queue), '*', 'body', body, 'content_type', content_type)
  queues[queue] = true
end

local function mark_running(id, index, worker)
  local running = 'running' .. string.sub(index, string.find(index, ':', 1, true), -1)
  local at = move(id, index, running)
  call('HSET', prefix .. 'task:' .. id, 'i', running, 'u', at, 's', at, 'w', worker)
end

local function remove(stream, entries)
  if #entries > 0 and call('EXISTS', stream) == 1 then
    call('XACK', stream, GROUP, unpack(entries))
    if #call('XINFO', 'GROUPS', stream) == 1 then call('XDEL', stream, unpack(entries)) end
  end
end

local function group_of(stream)
  if call('EXISTS', stream) == 1 then
    local groups = call('XINFO', 'GROUPS', stream)
    for _, listed in ipairs(groups) do
      local group = as_table(listed)
      group.shared = #groups > 1
      if group.name == GROUP then return group end
    end
  end
end

local function subscribers(topic)
  local all, names = as_table(call('HGETALL', prefix .. 'subscribers:' .. topic)), {}
  all.relay = all.relay or '1'
  for name, active in pairs(all) do
    if active == '1' then names[#names + 1] = name end
  end
  return names
end

local function forget_if_idle(stream, consumer)
  if #call('XPENDING', stream, GROUP, '-', '+', 1, consumer) == 0 then
    call('XGROUP', 'DELCONSUMER', stream, GROUP, consumer)
  end
end

-- Returns the entries whose holders have not renewed them for a lease.
local function reclaim(stream, consumer, limit, lease)
  local lapsed = call('XPENDING', stream, GROUP, 'IDLE', lease, '-', '+', limit)
  for i, pending in ipairs(lapsed) do lapsed[i] = pending[1] end
  if #lapsed > 0 then return call('XCLAIM', stream, GROUP, consumer, lease, unpack(lapsed)) end
  for _, listed in ipairs(call('XINFO', 'CONSUMERS', stream, GROUP)) do
    local other = as_table(listed)
    if other.idle > 60000 then forget_if_idle(stream, other.name) end
  end
  return {}
end

local api = {}

-- Each message is a change, then its key, the key's ttl, and its content type.
function api.publish()
  local ids = {}
  for at = 3, #ARGV, CHANGE + 3 do
    local id, key = ARGV[at], ARGV[at + CHANGE]
    local earlier = key ~= ''
      and call('SET', prefix .. 'key:' .. key, '=' .. id, 'NX', 'GET', 'PX', ARGV[at + CHANGE + 1])
    if earlier then
      id = string.sub(earlier, 2)
    elseif ARGV[at + 3] == '' then
      add_plain(ARGV[at + 1], ARGV[at + 4], ARGV[at + CHANGE + 2])
    elseif record(at, true) then
      enqueue(at)
    else
      id = ''
    end
    ids[#ids + 1] = id
  end
  return table.concat(ids, ' ')
end

-- Returns the entry to wait behind (empty if it is another's turn), the number reclaimed, and for
-- each message its entry, id, meta and body. An untracked one has its fields in place of a body.
function api.take(queue, consumer, worker, limit, lease, reap, held)
  local stream, delayed = stream_of(queue), prefix .. 'delayed:' .. queue
  local group = group_of(stream)
  if not group then
    call('XGROUP', 'CREATE', stream, GROUP, '0', 'MKSTREAM')
    queues[queue], group = true, group_of(stream)
  end
  local due = call('ZRANGE', delayed, 0, digits(now), 'BYSCORE', 'LIMIT', 0, 1000)
  for _, id in ipairs(due) do call('XADD', stream, '*', TRACKED, id) end
  if #due > 0 then call('ZREMRANGEBYRANK', delayed, 0, #due - 1) end

  local entries, last = {}, group['last-delivered-id']
  if held ~= '' and group.pending ~= tonumber(held) then -- Exclusive: all of another's, or none.
    if #call('XPENDING', stream, GROUP, 'IDLE', lease, '-', '+', 1000) < group.pending then
      return {'', 0}
    end
    entries = reclaim(stream, consumer, 1000, lease)
  elseif reap == '1' then
    entries = reclaim(stream, consumer, limit, lease)
  end
  local reply = {last, 0}
  local reclaimed, spent = #entries, {}
  if reclaimed < tonumber(limit) then
    local read = call('XREADGROUP', 'GROUP', GROUP, consumer, 'COUNT', limit - reclaimed,
      'STREAMS', stream, '>')
    for _, entry in ipairs(read and read[1][2] or {}) do entries[#entries + 1] = entry end
  end
  for position, entry in ipairs(entries) do
    local fields, id, meta, body = entry[2], '', '', entry[2]
    if #fields == 2 and fields[1] == TRACKED then
      id = fields[2]
      local found = call('HMGET', prefix .. 'task:' .. id, 'i', 'm', 'b')
      meta, body = found[2], not succeeded(found[1]) and found[3]
      if body then mark_running(id, found[1], worker) end
    end
    if body then
      local n = #reply
      reply[n + 1], reply[n + 2], reply[n + 3], reply[n + 4] = entry[1], id, meta, body
      if position <= reclaimed then reply[2] = reply[2] + 1 end
    else
      spent[#spent + 1] = entry[1]
    end
  end
  remove(stream, spent)
  return reply
end

-- Each outcome is an entry and a change. Only a success counts once another has settled the entry.
function api.settle(queue)
  local stream, entries, seen = stream_of(queue), {}, {}
  for at = 4, #ARGV, CHANGE + 1 do
    local entry = ARGV[at]
    local ours = ARGV[at + 3] == 'succeeded'
      or (not seen[entry] and call('XACK', stream, GROUP, entry) == 1)
    entries[#entries + 1], seen[entry] = entry, true
    if ours and record(at + 1, false) then enqueue(at + 1) end
  end
  remove(stream, entries)
end

-- Sets how long the consumer's entries have been idle, and returns how many are still its own.
function api.hold(queue, consumer, idle)
  local stream, wanted, kept = stream_of(queue), {}, 0
  if not group_of(stream) then return 0 end
  for i = 6, #ARGV do wanted[ARGV[i]] = true end
  for _, pending in ipairs(call('XPENDING', stream, GROUP, '-', '+', 100000, consumer)) do
    if wanted[pending[1]] or idle ~= '0' then
      call('XCLAIM', stream, GROUP, consumer, 0, pending[1], 'IDLE', idle, 'JUSTID')
      kept = kept + 1
    end
  end
  if idle ~= '0' then forget_if_idle(stream, consumer) end
  return kept
end

function api.depths()
  local reply = {}
  for i, queue in ipairs(call('SMEMBERS', prefix .. 'queues')) do
    local stream, delayed = stream_of(queue), prefix .. 'delayed:' .. queue
    local group = group_of(stream) or {pending = 0, ['last-delivered-id'] = '0-0'}
    local head = call('XRANGE', stream, '(' .. group['last-delivered-id'], '+', 'COUNT', 1)[1]
    local due = call('ZCOUNT', delayed, 0, digits(now))
    local oldest = head and string.match(head[1], '%d+') * 1000 or 0
    if due > 0 then
      local since = tonumber(call('ZRANGE', delayed, 0, 0, 'WITHSCORES')[2])
      oldest = head and math.min(oldest, since) or since
    end
    local unread = group.shared and group.lag or call('XLEN', stream) - group.pending
    local waiting = (head and unread or 0) + due
    reply[i] = {queue, waiting, call('ZCARD', delayed) - due, group.pending, oldest}
  end
  return reply
end

function api.broadcast(topic, body, content_type)
  for _, name in ipairs(subscribers(topic)) do add_plain(topic .. ':' .. name, body, content_type) end
end

function api.subscribe(topic, name, active)
  call('HSET', prefix .. 'subscribers:' .. topic, name, active)
  if active == '0' then
    call('UNLINK', stream_of(topic .. ':' .. name))
    call('SREM', prefix .. 'queues', topic .. ':' .. name)
  end
end

api.subscribers = subscribers

function api.heartbeats(worker, note)
  local notes, times = prefix .. 'heartbeats', prefix .. 'heartbeat-times'
  if worker then
    call('HSET', notes, worker, note)
    call('ZADD', times, note == '' and 0 or digits(now), worker)
  end
  for _, gone in ipairs(call('ZRANGE', times, 0, digits(now - 60000000), 'BYSCORE')) do
    call('HDEL', notes, gone)
    call('ZREM', times, gone)
  end
  return worker and 0 or call('HVALS', notes)
end

function api.write(new)
  for at = 4, #ARGV, CHANGE do record(at, new == '1') end
end

function api.start(worker)
  local done = {}
  for i = 4, #ARGV do
    local index = call('HGET', prefix .. 'task:' .. ARGV[i], 'i')
    if succeeded(index) then
      done[#done + 1] = ARGV[i]
    elseif index then
      mark_running(ARGV[i], index, worker)
    end
  end
  return done
end

function api.get()
  local reply = {}
  for i = 3, #ARGV do
    reply[i - 2] = call('HMGET', prefix .. 'task:' .. ARGV[i], 'i', 'u', 'w', 's', 'd', 'm', 'b', 'r')
  end
  return reply
end

-- Returns each record's id, its place in the index, and its fields without body or result.
function api.page(state, only, limit, before)
  local found, reply = {}, {}
  local floor = state == 'succeeded' and digits(now) or 0
  for _, queue in ipairs(only ~= '' and {only} or call('SMEMBERS', prefix .. 'queues')) do
    local scored = call('ZRANGE', prefix .. 'index:' .. state .. ':' .. queue, '(' .. before, floor,
      'BYSCORE', 'REV', 'LIMIT', 0, limit, 'WITHSCORES')
    for i = 1, #scored, 2 do found[#found + 1] = {scored[i], tonumber(scored[i + 1])} end
  end
  table.sort(found, function(a, b) return a[2] > b[2] end)
  for i = 1, math.min(#found, limit) do
    local fields = call('HMGET', prefix .. 'task:' .. found[i][1], 'i', 'u', 'w', 's', 'd', 'm')
    reply[i] = {found[i][1], found[i][2], fields}
  end
  return reply
end

function api.oldest(queue)
  return call('ZRANGE', prefix .. 'index:queued:' .. queue, 0, 0, 'WITHSCORES')[2] or ''
end

function api.tallies()
  local reply = {}
  for i, queue in ipairs(call('SMEMBERS', prefix .. 'queues')) do
    local tally = call('HGETALL', prefix .. 'totals:' .. queue)
    for _, state in ipairs(STATES) do
      local floor = state == 'succeeded' and digits(now) or 0
      tally[#tally + 1] = state
      tally[#tally + 1] = call('ZCOUNT', prefix .. 'index:' .. state .. ':' .. queue, floor, '+inf')
    end
    reply[i] = {queue, tally}
  end
  return reply
end

function api.delete(state)
  local deleted = {}
  for i = 4, #ARGV do
    local index = call('HGET', prefix .. 'task:' .. ARGV[i], 'i')
    if index and string.match(index, '%a+') == state then
      call('DEL', prefix .. 'task:' .. ARGV[i])
      append(leaving, index, ARGV[i])
      deleted[#deleted + 1] = ARGV[i]
    end
  end
  return deleted
end

function api.claim(key, owner, lease)
  local found = call('GET', prefix .. 'key:' .. key)
  if found and found ~= '?' .. owner then return found end
  call('SET', prefix .. 'key:' .. key, '?' .. owner, 'PX', lease)
  return ''
end

function api.release(key, owner, ttl, value)
  if value then
    call('SET', prefix .. 'key:' .. key, '=' .. value, 'PX', ttl)
  elseif call('GET', prefix .. 'key:' .. key) == '?' .. owner then
    call('DEL', prefix .. 'key:' .. key)
  end
  ended[1] = key
end

-- At maxmemory Redis refuses a script's first write if it needs memory, and no later one. What
-- empties the queues must work even then, so it begins with a write that needs none.
local DRAINS = {take = 1, settle = 1, start = 1, release = 1, subscribe = 1, heartbeats = 1}
if DRAINS[ARGV[1]] or (ARGV[1] == 'write' and ARGV[3] == '0') then call('DEL', prefix .. 'nothing') end

local reply = api[ARGV[1]](unpack(ARGV, 3, math.min(#ARGV, 9)))
write_indexes()
for queue, own in pairs(totals) do
  for name, n in pairs(own) do call('HINCRBY', prefix .. 'totals:' .. queue, name, n) end
end
for queue in pairs(queues) do call('SADD', prefix .. 'queues', queue) end
if stamp > first_stamp then
  call('MSET', prefix .. 'clock', digits(stamp), prefix .. 'format', FORMAT)
end
if #ended > 0 then call('PUBLISH', prefix .. 'news', cjson.encode(ended)) end
return reply or 0

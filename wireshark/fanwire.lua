-- Wireshark's dissector for Fanwire's wire format, version 2 (docs/internals/wire-format.md).
--
-- Copy this file into ~/.local/lib/wireshark/plugins, or give tshark `-X lua_script:fanwire.lua`.
-- It finds Fanwire's packets on any UDP or TCP port.
--
-- Display filters use the fields' names and the names of packets and frames, so those never change.
-- The last section of the wire format's page lists the names that differ from its own.

local MAGIC = "FW"
local VERSION = 2
local HEADER = 16
local PADDING = 0
local LINK_PREFIX = 2
local TCP_PORT_TYPE = 2
local MAX_FRAMES_IN_SUMMARY = 4

local proto = Proto("fanwire", "Fanwire")
local registered = {}

local experts = {
  malformed = ProtoExpert.new("fanwire.malformed", "Malformed packet",
    expert.group.MALFORMED, expert.severity.ERROR),
  unknown = ProtoExpert.new("fanwire.unknown", "Of a later release than this dissector",
    expert.group.UNDECODED, expert.severity.NOTE),
  nak = ProtoExpert.new("fanwire.repair_request", "A subscriber asks for repairs",
    expert.group.SEQUENCE, expert.severity.NOTE),
}
proto.experts = experts

-- Reading ---------------------------------------------------------------------------------------

-- Errors that end a packet. A packet that the snap length has truncated is not malformed.
local MALFORMED, TRUNCATED = {}, {}

local Cursor = {}
Cursor.__index = Cursor

-- `summary` collects the words for the Info column.
local function cursor(tvb, at, limit, summary)
  return setmetatable({ tvb = tvb, at = at, limit = limit, summary = summary }, Cursor)
end

function Cursor:left()
  return self.limit - self.at
end

-- Steps over `len` bytes, and gives a cursor for them.
function Cursor:part(len)
  if len > self:left() then error(MALFORMED) end
  self.at = self.at + len
  return cursor(self.tvb, self.at - len, self.at, self.summary)
end

-- The captured part of the remaining bytes. Wireshark allows no range at the very end.
function Cursor:rest()
  local len = math.min(self.limit, self.tvb:len()) - self.at
  return len > 0 and self.tvb(self.at, len) or self.tvb(0, 0)
end

function Cursor:take(len)
  local range = self:part(len):rest()
  if range:len() < len then error(TRUNCATED) end
  return range
end

function Cursor:peek()
  return cursor(self.tvb, self.at, self.limit):take(1):uint()
end

function Cursor:since(start)
  return self.tvb(start, self.at - start)
end

-- Kinds of field. Each is a function that reads itself into a tree, and gives its value. --------

local function register(kind, name, ...)
  registered[name] = registered[name] or ProtoField[kind]("fanwire." .. name, ...)
  return registered[name]
end

local function int(bytes, name, label, display, names)
  local field = register("uint" .. bytes * 8, name, label, display or base.DEC, names)
  return function(input, tree)
    local range = input:take(bytes)
    tree:add_le(field, range)
    return bytes == 8 and range:le_uint64() or range:le_uint()
  end
end

local function id(name, label)
  return int(8, name, label, base.HEX)
end

local function var(name, label)
  local field = register("uint64", name, label, base.DEC)
  return function(input, tree)
    local start, value = input.at, UInt64(0)
    for shift = 0, 56, 7 do
      local byte = input:take(1):uint()
      value = value + UInt64(byte % 128):lshift(shift)
      if byte < 128 then
        tree:add(field, input:since(start), value)
        return value
      end
    end
    error(MALFORMED)
  end
end

local function time(name, label)
  return var(name, label .. " (microseconds)")
end

local function flags(...)
  local byte, bits = register("uint8", "flags", "Flags", base.HEX), {}
  for index, name in ipairs({ ... }) do
    local label = name:gsub("_", " "):gsub("^.", string.upper)
    bits[index] = register("bool", "flags." .. name, label)
  end
  return function(input, tree)
    local range = input:take(1)
    local item, value = tree:add(byte, range), range:uint()
    for _, bit in ipairs(bits) do
      item:add(bit, range, value % 2)
      value = math.floor(value / 2)
    end
    return range:uint()
  end
end

local function text(name, label)
  local field = register("string", name, label)
  return function(input, tree)
    local value = input:take(input:take(1):uint())
    tree:add_packet_field(field, value, ENC_UTF_8)
    return (value:string(ENC_UTF_8):gsub("%c", "?"))
  end
end

local function ip(name, label)
  local fields = { [4] = register("ipv4", name, label), [6] = register("ipv6", name .. "6", label) }
  return function(input, tree)
    local family = input:take(1):uint()
    tree:add(fields[family] or error(MALFORMED), input:take(family == 4 and 4 or 16))
  end
end

local function all(fields)
  return function(input, tree)
    for _, read in ipairs(fields) do read(input, tree) end
  end
end

local function address(name, label)
  return all { ip(name, label), int(2, name .. "_port", label .. " port") }
end

local function or_none(read)
  return function(input, tree)
    if input:peek() == 0 then input:take(1) else read(input, tree) end
  end
end

local function list(label, read)
  return function(input, tree)
    local start, count = input.at, 0
    local items = input:part(input:take(2):le_uint())
    local branch = tree:add(cursor(input.tvb, start, input.at):rest(), label)
    while items:left() > 0 do
      read(items, branch)
      count = count + 1
    end
    branch:append_text(" (" .. count .. ")")
  end
end

local function bytes(name, label)
  local field = register("bytes", name, label)
  return function(input, tree)
    local range = input:part(input:left()):rest()
    if range:len() > 0 then tree:add(field, range) end
  end
end

-- A field that is also shown in the Info column.
local function in_info(word, read)
  return function(input, tree)
    local value = read(input, tree)
    table.insert(input.summary, word .. "=" .. tostring(value))
  end
end

-- The format -------------------------------------------------------------------------------------

local lane, session = int(4, "lane", "Lane"), int(4, "session", "Session")
local other_lane = int(4, "other_lane", "Lane")
local barrier, version = var("cut", "Barrier"), var("list_version", "Version of the lists")
local publisher, subscriber = id("publisher", "Publisher"), id("subscriber", "Subscriber")
local challenge, cookie = id("challenge", "Challenge"), id("cookie", "Cookie")
local stamp, members = id("stamp", "Stamp"), int(2, "members", "Members")
local topic, topic_name = var("topic", "Topic"), text("topic_name", "Topic's name")
local seq, round_trip = var("seq", "Sequence number"), time("round_trip", "Round trip")
local group, from = or_none(address("group", "Group")), var("from", "From")
local list_kind = int(1, "list", "List", base.DEC, {
  [0] = "Topics", "Patterns", "Nodes", "Statistics", "Lanes",
})
local transport = int(1, "transport", "Transport", base.DEC, {
  [0] = "Auto", "Multicast", "Unicast", "TCP", "Shared memory",
})
local key_id = int(4, "key_id", "Key id", base.HEX)
local extension, padding = bytes("extension", "Later fields"), bytes("padding", "Padding")

local subscription, max_stall = var("subscription", "Subscription"), time("max_stall", "Max stall")
local node_name = text("name", "Name")

local pattern_flags = flags("passive", "history", "removed", "later")
local pattern_text = text("pattern", "Pattern")
local pattern_version = var("pattern_version", "Changed by version")

local patterns = list("Patterns", function(input, tree)
  subscription(input, tree)
  local is_later = math.floor(pattern_flags(input, tree) / 8) % 2 == 1
  pattern_text(input, tree)
  if is_later then pattern_version(input, tree) end
end)
local topics = list("Topics", all {
  topic_name, var("published", "Published"), group,
  int(4, "subscriber_count", "Subscriber count"), list("Subscribers", subscriber),
})
local nodes = list("Nodes", all { id("listed_node", "Node"), address("address", "Address") })
local counters = list("Counters", var("figure", "Counter"))
local statistics = all {
  counters,
  list("Subscribers", all {
    subscriber, address("address", "Address"),
    int(1, "reception", "Reception", base.DEC, {
      [0] = "Absent", "Multicast", "Unicast", "TCP", "Shared memory", "Fallback", "Repairs only",
    }),
    counters,
  }),
}
local lanes = list("Lanes", all {
  lane, flags("ring"), group, list("Members", subscriber),
})
local serial = id("serial", "Serial")
local lists = all { from, flags("more"), topics, patterns, nodes }

local function listing(input, tree)
  local kind = list_kind(input, tree)
  lists(input, tree)
  if kind == 3 then statistics(input, tree) end
  if kind == 4 then lanes(input, tree) end
end

local beacon_flags =
  flags("solicit", "publishes", "subscribes", "farewell", "direct", "advertised", "redundant")
local beacon_fields = all {
  int(2, "port", "Port"), address("address", "Address"), transport,
  id("roster", "Peer-list digest"),
  version, var("stalled", "Stalled subscribers"), var("rechecks", "Rechecks"),
  key_id, int(4, "pid", "Process id"),
  in_info("name", node_name),
}
local second_address = address("second_address", "Second address")

local function beacon(input, tree)
  local is_redundant = math.floor(beacon_flags(input, tree) / 64) % 2 == 1
  beacon_fields(input, tree)
  if is_redundant then second_address(input, tree) end
end

local message_count = int(2, "message_count", "Messages")
local message = register("bytes", "message", "Message")

local run_flags = int(1, "run_flags", "Flags", base.HEX)
local unknown_messages = bytes("unknown_messages", "Messages in a later form")

local function run_header(input, tree)
  local count = message_count(input, tree)
  topic(input, tree)
  table.insert(input.summary, "seq=" .. tostring(seq(input, tree)) .. " messages=" .. count)
  return count
end

local function messages(count, input, tree)
  for _ = 1, count do
    local len = input:take(1):uint()
    if len >= 128 then len = (len - 128) * 256 + input:take(1):uint() end
    tree:add(message, input:take(len))
  end
  if input:left() > 0 then error(MALFORMED) end
end

local function run(input, tree)
  messages(run_header(input, tree), input, tree)
end

local function flagged_run(input, tree)
  local count = run_header(input, tree)
  if run_flags(input, tree) == 0 then return messages(count, input, tree) end
  tree:add_proto_expert_info(experts.unknown)
  unknown_messages(input, tree)
end

local end_reason = int(1, "end_reason", "Reason", base.DEC, { [0] = "Closed", "Aborted" })

local function end_frame(input, tree)
  table.insert(input.summary, end_reason(input, tree) == 0 and "closed" or "aborted")
end

local view, stable = int(4, "view", "View"), var("stable", "Stable")
local absent_runs = int(1, "absent", "Runs of absent ranks")
local absent_run = all { int(2, "absent.first", "First rank"), int(2, "absent.end", "End rank") }

local function absent(input, tree)
  for _ = 1, absent_runs(input, tree) do absent_run(input, tree) end
end

local function minimum(name, label)
  return all {
    int(2, name .. ".place", label .. ", rank"), var(name .. ".least", label .. ", plus one"),
    var(name .. ".others", label .. " of the others, plus one"),
  }
end

local aggregate_acks = list("Aggregate acks", all {
  publisher, in_info("lane", lane), view, stable, var("seen", "Seen"),
  minimum("tally.received", "Least received"), minimum("tally.credit", "Least credit"),
  int(2, "best.place", "Fastest rank"), var("best.received", "Fastest received"),
  var("best.credit", "Fastest credit"), var("passive", "Least received by the passive, plus one"),
  absent,
})
local round = all {
  id("circle", "View digest"), in_info("level", int(1, "level", "Level")),
  int(2, "origin", "Origin"),
  var("lap_stamp", "Stamp"),
}
local peer_nak = all {
  publisher, in_info("lane", lane), id("asker", "Asker"), in_info("stripe", var("turn", "Stripe")),
  int(2, "wanted", "Packets wanted", base.HEX), int(1, "tries", "Tries"), int(1, "hops", "Hops"),
  flags("exhausted"),
}

local FRAMES = {
  [1] = { "Run", run },
  [2] = { "Fragment", all {
    topic, in_info("seq", seq), var("total", "Message length"),
    in_info("offset", var("offset", "Offset")), bytes("fragment", "Bytes"),
  } },
  [3] = { "Bind", all { topic, in_info("topic", topic_name) } },
  [4] = { "Cut", all { barrier, list("Sessions", session) } },
  [5] = { "View", all {
    in_info("view", view), int(2, "replicas", "Replicas"), members, int(2, "place", "First rank"),
    list("Members", all { subscriber, address("address", "Address"), flags("binding") }),
  } },
  [6] = { "Flagged run", flagged_run },
  [7] = { "Max stall", all { topic, max_stall } },
  [8] = { "Buffer", all {
    topic, var("buffer.seq", "Sequence number"), var("buffer.length", "Length"),
    var("buffer.place", "Place"),
  } },
  [16] = { "Begin", all {
    barrier, version, var("since", "Lists the patterns since version"),
    flags("partial", "snapshot"),
  } },
  [17] = { "Await", all { other_lane, var("await", "Packet") } },
  [18] = { "Leave", other_lane },
  [19] = { "Join", all {
    in_info("lane", other_lane), var("first_packet", "First packet"), group, members,
    flags("direct", "ring", "shared", "fastest", "unpaced"),
  } },
  [20] = { "Topic", all {
    topic, var("next", "Next sequence number"), in_info("topic", topic_name),
  } },
  [21] = { "Resume", all {} },
  [22] = { "End", end_frame },
  [23] = { "Assign", all {
    in_info("subscription", subscription), in_info("from", int(4, "assign.from", "From lane")),
    in_info("to", int(4, "assign.to", "To lane")),
  } },
  [24] = { "Order group", all { in_info("group", int(1, "order_group", "Order group")) } },
  [27] = { "Retained", all {
    in_info("lane", other_lane), subscription, topic,
    var("first_retained", "First sequence number"), var("next", "Next sequence number"),
    in_info("topic", topic_name),
  } },
  [28] = { "Served", all {} },
  [32] = { "Direct", all {
    var("direct_total", "Message length"), in_info("offset", var("direct_offset", "Offset")),
    bytes("direct_bytes", "Bytes"),
  } },
}

-- These kinds are kept for later frames with messages, and begin as a run does.
for kind = 64, 95 do
  FRAMES[kind] = { "Kind " .. kind, note = experts.unknown, all { run_header, unknown_messages } }
end

local function names_of(kinds)
  local names = {}
  for kind, entry in pairs(kinds) do names[kind] = entry[1] end
  return names
end

-- Reads the body of a packet or a frame. What this release does not know is skipped, as nodes do.
local function read_body(kinds, kind, input, tree)
  local entry = kinds[kind] or { "Kind " .. kind, all {}, note = experts.unknown }
  table.insert(input.summary, entry[1])
  tree:append_text(", " .. entry[1])
  if entry.note then tree:add_proto_expert_info(entry.note) end
  entry[2](input, tree)
  extension(input, tree)
end

local frame_kind = int(1, "frame", "Kind", base.DEC, names_of(FRAMES))
local frame_length = int(2, "frame_length", "Length")

local function frames(input, tree)
  local count = 0
  while input:left() > 0 and input:peek() ~= PADDING do
    local start, branch = input.at, tree:add(input:rest(), "Frame")
    local kind = frame_kind(input, branch)
    local body = input:part(frame_length(input, branch))
    branch:set_len(math.min(input.at, input.tvb:len()) - start)
    count = count + 1
    if count > MAX_FRAMES_IN_SUMMARY then body.summary = {} end
    read_body(FRAMES, kind, body, branch)
  end
  if count > MAX_FRAMES_IN_SUMMARY then table.insert(input.summary, "...") end
  padding(input, tree)
end

local packet_number = int(8, "packet", "Packet")
local encrypted = all { key_id, id("salt", "Salt"), bytes("sealed", "Ciphertext and tag") }
local channel = int(4, "channel", "Channel", base.DEC, {
  "Beacon", "Group", "Unicast", "Dialled link", "Accepted link",
})

local capabilities = var("capabilities", "Capabilities")
local path_probe = all {
  id("challenged", "Node challenged"), address("address", "Address"), id("token", "Token"),
}

local mtu_token, probe_flags = id("mtu.token", "Token"), flags("has_member")
local probed_member = id("mtu.member", "Member")

local function mtu_probe(input, tree)
  mtu_token(input, tree)
  if probe_flags(input, tree) % 2 == 1 then probed_member(input, tree) end
  padding(input, tree)
end

local PACKETS = {
  [1] = { "Data", all { in_info("lane", lane), in_info("packet", packet_number), frames } },
  [2] = { "Heartbeat", all {
    in_info("lane", lane), in_info("sent", var("sent", "Sent")), members,
    flags("reply", "shared", "others_wait"),
  } },
  [3] = { "Status", all {
    publisher, session, barrier, in_info("lane", lane),
    in_info("received", var("received", "Received")),
    in_info("credit", var("credit", "Credit")),
    flags("held", "shed", "overrun", "doubt", "deaf", "backlogged"),
    var("skips", "Skips"), round_trip,
  } },
  [4] = { "Nak", note = experts.nak, all {
    publisher, session, barrier, in_info("lane", lane), round_trip,
    list("Ranges", all {
      in_info("first", var("nak.first", "First packet")),
      in_info("count", var("nak.count", "Count")),
    }),
    flags("for_region"),
  } },
  [5] = { "Subscribe", all {
    publisher, challenge, cookie, stamp, int(4, "abandoned", "Abandoned session"),
    ip("interface", "Interface"), transport, flags("hears_multicast", "no_rings", "private"),
    capabilities, version, int(2, "page", "Page"), int(2, "pages", "Pages"), patterns,
    var("base", "Lists the changes since version"), node_name,
  } },
  [6] = { "Retry", all { challenge, stamp, cookie } },
  [7] = { "Welcome", all {
    challenge, stamp, version, in_info("session", session), int(2, "datagram", "Datagram size"),
    max_stall, flags("waits_for_sole_subscriber", "declined"), capabilities,
  } },
  [8] = { "Evicted", all { subscriber, in_info("session", session) } },
  [9] = { "Beacon", beacon },
  [10] = { "Query", all { list_kind, from, padding } },
  [11] = { "Listing", listing },
  [12] = { "Refused", all {
    session, in_info("lane", lane), in_info("gone", var("gone", "Gone")), time("pause", "Pause"),
  } },
  [13] = { "Call", all {
    in_info("lane", lane), view, in_info("sent", var("sent", "Sent")), stable,
    int(2, "leader", "Leader"),
    flags("reply", "waiting", "gathered"), time("lap", "Round time"), absent,
  } },
  [14] = { "Token", all { round, aggregate_acks, list("Missing", peer_nak) } },
  [15] = { "Receipt", all { round, flags("unknown", "knock") } },
  [16] = { "Pull", note = experts.nak, peer_nak },
  [17] = { "Aggregate", all {
    publisher, list("Hops", all { lane, address("address", "Address") }), aggregate_acks,
  } },
  [20] = { "Fetch", all {
    publisher, session, in_info("lane", lane), in_info("page", var("fetch.page", "Page")),
    flags("last", "done"),
    list("Spans", all {
      topic, var("fetch.first", "First sequence number"), var("fetch.count", "Count"),
    }),
  } },
  [27] = { "Inquiry", all { serial, list("Topics", topic_name) } },
  [28] = { "Answer", all { serial, list("Roles", flags("publishes", "subscribes")) } },
  [29] = { "Path challenge", path_probe },
  [30] = { "Path response", path_probe },
  [48] = { "Sealed for a user", all {
    flags("private"), int(8, "user_number", "Number"),
    bytes("user_sealed", "Ciphertext and tag"),
  } },
  [32] = { "Sealed data", all {
    in_info("lane", lane), in_info("packet", packet_number), encrypted,
  } },
  [33] = { "Sealed control", all { channel, int(8, "clock", "Clock (microseconds)"), encrypted } },
  [34] = { "Key hint", key_id },
  [40] = { "MTU probe", mtu_probe },
  [41] = { "MTU ack", mtu_token },
  [42] = { "Segment", all {
    id("segment.id", "Datagram id"), int(2, "segment.total", "Datagram length"),
    in_info("count", int(1, "segment.count", "Segments")),
    in_info("index", int(1, "segment.index", "Index")), bytes("segment.bytes", "Bytes"),
  } },
  [43] = { "Hold", all {
    publisher, session, stamp,
    list("Subscriptions", all {
      in_info("subscription", subscription), flags("released"), time("stalled_for", "Stalled for"),
    }),
  } },
}

local wire_version = int(1, "version", "Version")
local packet_kind = int(1, "kind", "Kind", base.DEC, names_of(PACKETS))
local sender = all { int(4, "domain", "Domain"), id("node", "Node") }

local function read_packet(input, tree)
  if input:take(#MAGIC):raw() ~= MAGIC then error(MALFORMED) end
  local found = wire_version(input, tree)
  if found ~= VERSION then
    table.insert(input.summary, "Version " .. found)
    return tree:add_proto_expert_info(experts.unknown)
  end
  local kind = packet_kind(input, tree)
  sender(input, tree)
  read_body(PACKETS, kind, input, tree)
end

proto.fields = registered

-- Datagrams and links ----------------------------------------------------------------------------

-- The length of each packet. Above the network card, segmentation offload makes a burst one long
-- datagram of equal packets, which all start with the same header.
local function stride(tvb)
  local raw = tvb:raw()
  local header, at = raw:sub(1, HEADER), HEADER
  local function repeats(len)
    for start = len + 1, #raw - HEADER + 1, len do
      if raw:sub(start, start + HEADER - 1) ~= header then return false end
    end
    return true
  end
  repeat
    at = raw:find(header, at + 1, true)
  until not at or repeats(at - 1)
  return at and at - 1 or tvb:reported_len()
end

-- Adds one packet to the tree, and gives its summary.
local function show_packet(input, root)
  input.summary = {}
  local tree = root:add(proto, input:rest())
  local _, fault = pcall(read_packet, input, tree)
  if fault == MALFORMED then
    tree:add_proto_expert_info(experts.malformed)
    table.insert(input.summary, "[malformed]")
  elseif fault == TRUNCATED then
    table.insert(input.summary, "[cut by the snap length]")
  elseif type(fault) == "string" then
    error(fault, 0)
  end
  return table.concat(input.summary, " ")
end

local function show_summaries(pinfo, summaries)
  if #summaries == 0 then return end
  pinfo.cols.protocol = "Fanwire"
  pinfo.cols.info = summaries[1] .. (#summaries > 1 and " [first of " .. #summaries .. "]" or "")
end

local function dissect_datagram(tvb, pinfo, root)
  local datagram, len, summaries = cursor(tvb, 0, tvb:reported_len()), stride(tvb), {}
  while datagram.at < tvb:len() do
    table.insert(summaries, show_packet(datagram:part(math.min(len, datagram:left())), root))
  end
  show_summaries(pinfo, summaries)
end

-- On TCP each packet follows its length, and may run across segments.
local function dissect_link(tvb, pinfo, root)
  local link, summaries = cursor(tvb, 0, tvb:reported_len()), {}
  while link.at < tvb:len() do
    local has_length = link.at + LINK_PREFIX <= tvb:len()
    local len = LINK_PREFIX + (has_length and tvb(link.at, LINK_PREFIX):le_uint() or 0)
    if not has_length or len > link:left() then
      pinfo.desegment_offset = link.at
      pinfo.desegment_len = has_length and len - link:left() or DESEGMENT_ONE_MORE_SEGMENT
      break
    end
    link:part(LINK_PREFIX)
    table.insert(summaries, show_packet(link:part(len - LINK_PREFIX), root))
  end
  show_summaries(pinfo, summaries)
end

function proto.dissector(tvb, pinfo, root)
  if tvb:len() == 0 then return 0 end
  local dissect = pinfo.port_type == TCP_PORT_TYPE and dissect_link or dissect_datagram
  dissect(tvb, pinfo, root)
  return tvb:len()
end

for layer, start in pairs({ udp = 0, tcp = LINK_PREFIX }) do
  proto:register_heuristic(layer, function(tvb, pinfo, root)
    local signature = MAGIC .. string.char(VERSION)
    if tvb:len() < start + HEADER or tvb:raw(start, #signature) ~= signature then return false end
    -- Later segments of a link may start in the middle of a packet.
    if layer == "tcp" then pinfo.conversation = proto end
    proto.dissector(tvb, pinfo, root)
    return true
  end)
  DissectorTable.get(layer .. ".port"):add_for_decode_as(proto)
end

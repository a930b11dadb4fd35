//! Pins the wire format. The bytes here were written from `docs/internals/wire-format.md`, field by
//! field.

use std::time::Duration;

use fanwire_proto::wire::*;
use fanwire_proto::{
    BarrierId, Counters, Interest, LaneId, NodeId, Pace, Reception, SessionId, SubscriptionId,
    TopicId, Transport, Version,
};
use proptest::prelude::*;

fn hex(text: &str) -> Vec<u8> {
    let digits: Vec<_> = text.chars().filter_map(|c| c.to_digit(16)).collect();
    digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect()
}

fn header() -> Header {
    Header { domain: 7, source: NodeId::from(0x1122_3344_5566_7788) }
}

fn datagram(kind: &str, body: &str) -> Vec<u8> {
    hex(&format!("4657 02 {kind} 07000000 8877665544332211 {body}"))
}

fn each_golden_packet(mut visit: impl FnMut(Packet<'_>, Vec<u8>)) {
    each_golden_membership_packet(&mut visit);
    each_golden_regional_packet(|packet, bytes| visit(Packet::Regional(packet), bytes));
    let (publisher, session, lane, barrier) =
        (NodeId::from(0xAB), SessionId(2), LaneId(3), BarrierId(4));
    let (challenge, cookie, stamp, version) = (0xC1, 0xC2, 0xC3, Version(5));
    let [a, b, c, d, e, f, g, h] = &mut [const { Vec::new() }; 8];
    let subscription = SubscriptionId(5);
    let interest = Interest { subscription, added: Version(5), passive: true, history: true };
    let pattern = Pattern { interest, text: "a.*", removed: false };
    let patterns = List::of([pattern], a);

    let frames = hex("01 0800 0100 00 01 03 616263");
    visit(
        Packet::Data(Data { lane, number: 1 << 32, frames: Frames(&frames) }),
        datagram("01", "03000000 0000000001000000 01 0800 0100 00 01 03 616263"),
    );
    let beat =
        Heartbeat { lane, sent: 300, members: 9, reply: false, shared: false, others_wait: false };
    for (beat, bytes) in [
        (Heartbeat { reply: true, ..beat }, datagram("02", "03000000 ac02 0900 01")),
        (Heartbeat { shared: true, ..beat }, datagram("02", "03000000 ac02 0900 02")),
        (Heartbeat { others_wait: true, ..beat }, datagram("02", "03000000 ac02 0900 04")),
    ] {
        visit(Packet::Heartbeat(beat), bytes);
    }
    visit(
        Packet::MtuProbe(MtuProbe { token: 0xE1, member: None }),
        datagram("28", "e100000000000000 00"),
    );
    visit(
        Packet::MtuProbe(MtuProbe { token: 0xE1, member: Some(publisher) }),
        datagram("28", "e100000000000000 01 ab00000000000000"),
    );
    visit(Packet::MtuAck(MtuAck { token: 0xE1 }), datagram("29", "e100000000000000"));
    visit(
        Packet::Segment(Segment { id: 0xE2, total: 8, count: 3, index: 2, bytes: b"gh" }),
        datagram("2a", "e200000000000000 0800 03 02 6768"),
    );
    let (received, credit) = (300, 438);
    visit(
        Packet::Status(Status {
            publisher,
            session,
            barrier,
            lane,
            received,
            credit,
            held: false,
            dropped_as_slow: true,
            overrun: true,
            multicast_suspect: false,
            multicast_down: true,
            backlogged: true,
            skips: 6,
            round_trip: Duration::from_micros(40),
        }),
        datagram("03", "ab00000000000000 02000000 04 03000000 ac02 b603 36 06 28"),
    );
    let stalled_for = Duration::from_millis(2);
    let held = HeldSubscription { subscription, released: false, stalled_for };
    let released = HeldSubscription {
        subscription: SubscriptionId(300),
        released: true,
        stalled_for: Duration::ZERO,
    };
    let buffer = &mut Vec::new();
    let subscriptions = List::of([held, released], buffer);
    visit(
        Packet::Hold(Hold { publisher, session, stamp, subscriptions }),
        datagram("2b", "ab00000000000000 02000000 c300000000000000 0800 05 00 d00f ac02 01 00"),
    );
    visit(
        Packet::Refused(Refused { session, lane, gone: 300, pause: Duration::from_millis(2) }),
        datagram("0c", "02000000 03000000 ac02 d00f"),
    );
    let buffer = &mut Vec::new();
    let spans = List::of([Span { topic: TopicId(200), numbers: 300..310 }], buffer);
    visit(
        Packet::Fetch(Fetch { publisher, session, lane, page: 6, last: true, done: false, spans }),
        datagram("14", "ab00000000000000 02000000 03000000 06 01 0500 c801 ac020a"),
    );
    let (round_trip, ranges) = (Duration::from_micros(40), List::of([10..11, 300..310], b));
    visit(
        Packet::Nak(Nak {
            publisher,
            session,
            barrier,
            lane,
            round_trip,
            ranges,
            for_region: true,
        }),
        datagram("04", "ab00000000000000 02000000 04 03000000 28 0500 0a01 ac020a 01"),
    );
    let (abandoned, interface, page, pages) = (SessionId(1), "10.77.0.2".parse().unwrap(), 0, 1);
    let subscribe = Subscribe {
        publisher,
        challenge,
        cookie,
        stamp,
        abandoned,
        interface,
        transport: Some(Transport::Tcp),
        hears_multicast: true,
        no_rings: false,
        private: true,
        capabilities: 0x81,
        version,
        page,
        pages,
        patterns,
        base: Version(0),
        name: "",
    };
    visit(
        Packet::Subscribe(subscribe),
        datagram(
            "05",
            "ab00000000000000 c100000000000000 c200000000000000 c300000000000000 01000000
             04 0a4d0002 03 05 8101 05 0000 0100 0600 05 03 03 612e2a 00 00",
        ),
    );
    let changes = [("b", 8, false), ("a.*", 9, true)].map(|(text, version, removed)| Pattern {
        interest: Interest { added: Version(version), history: false, ..interest },
        text,
        removed,
    });
    let buffer = &mut Vec::new();
    visit(
        Packet::Subscribe(Subscribe {
            version: Version(9),
            patterns: List::of(changes, buffer),
            base: Version(7),
            name: "f@h",
            ..subscribe
        }),
        datagram(
            "05",
            "ab00000000000000 c100000000000000 c200000000000000 c300000000000000 01000000
             04 0a4d0002 03 05 8101 09 0000 0100 0c00 05 09 01 62 08 05 0d 03 612e2a 09
             07 03 664068",
        ),
    );
    visit(
        Packet::Retry(Retry { challenge, stamp, cookie }),
        datagram("06", "c100000000000000 c300000000000000 c200000000000000"),
    );
    let max_stall = Some(Duration::from_secs(10));
    visit(
        Packet::Welcome(Welcome {
            challenge,
            stamp,
            version,
            session,
            datagram: 1472,
            max_stall,
            waits_for_sole_subscriber: true,
            declined: false,
            capabilities: 1,
        }),
        datagram("07", "c100000000000000 c300000000000000 05 02000000 c005 80ade204 01 01"),
    );
    visit(
        Packet::Evicted(Evicted { subscriber: publisher, session }),
        datagram("08", "ab00000000000000 02000000"),
    );
    let (solicit, publishes, subscribes, leaving) = (true, true, false, false);
    visit(
        Packet::Beacon(Beacon {
            solicit,
            publishes,
            subscribes,
            leaving,
            direct: true,
            advertised: true,
            port: 40_000,
            address: "10.77.0.9:7700".parse().unwrap(),
            transport: Some(Transport::Shm),
            peer_list: 0xD1,
            version: 1,
            stalled: StalledSet(1 << (0xAB % 62)),
            rechecks: 3,
            key_id: 0,
            pid: 99,
            name: "f@h",
            redundant: None,
        }),
        datagram(
            "09",
            "33 409c 04 0a4d0009 141e 04 d100000000000000 01 80808080808020 03
             00000000 63000000 03 664068",
        ),
    );
    visit(
        Packet::Beacon(Beacon {
            solicit,
            publishes,
            subscribes,
            leaving,
            direct: true,
            advertised: false,
            port: 40_000,
            address: "10.77.0.9:7700".parse().unwrap(),
            transport: Some(Transport::Shm),
            peer_list: 0xD1,
            version: 1,
            stalled: StalledSet(1 << (0xAB % 62)),
            rechecks: 3,
            key_id: 0,
            pid: 99,
            name: "f@h",
            redundant: Some("10.78.0.9:7700".parse().unwrap()),
        }),
        datagram(
            "09",
            "53 409c 04 0a4d0009 141e 04 d100000000000000 01 80808080808020 03
             00000000 63000000 03 664068
             04 0a4e0009 141e",
        ),
    );
    let probe = PathProbe { node: publisher, address: "10.77.0.9:7700".parse().unwrap(), token: 9 };
    visit(
        Packet::PathChallenge(probe),
        datagram("1d", "ab00000000000000 04 0a4d0009 141e 0900000000000000"),
    );
    visit(
        Packet::PathResponse(probe),
        datagram("1e", "ab00000000000000 04 0a4d0009 141e 0900000000000000"),
    );
    visit(
        Packet::Query(Query { list: ListKind::Patterns, from: 6, size: 22 }),
        datagram("0a", "01 06 00000000"),
    );
    let group = Some("239.192.0.9:7641".parse().unwrap());
    let subscribers = List::of([publisher], c);
    let topic = ListedTopic { name: "a.b", published: 2, group, subscriber_count: 1, subscribers };
    let topics = List::of([topic], d);
    visit(
        Packet::Listing(Listing { more: true, topics, ..Listing::empty(ListKind::Topics, 0) }),
        datagram(
            "0b",
            "00 00 01 1a00 03 612e62 02 04 efc00009 d91d 01000000 0800 ab00000000000000 0000 0000",
        ),
    );
    let (id, address) = (publisher, "10.77.0.9:7700".parse().unwrap());
    let nodes = List::of([ListedNode { id, address }], e);
    visit(
        Packet::Listing(Listing { nodes, ..Listing::empty(ListKind::Nodes, 1) }),
        datagram("0b", "02 01 00 0000 0000 0f00 ab00000000000000 04 0a4d0009 141e"),
    );
    visit(
        Packet::Query(Query { list: ListKind::Statistics, from: 0, size: 20 }),
        datagram("0a", "03 00 0000"),
    );
    let (reception, values) = (Reception::Fallback, List::of([4, 300].map(CounterValue), f));
    let subscribers = List::of([ListedSubscriber { id, address, reception, values }], g);
    let values = List::of([2000, 1, 0].map(CounterValue), h);
    visit(
        Packet::Listing(Listing { values, subscribers, ..Listing::empty(ListKind::Statistics, 0) }),
        datagram(
            "0b",
            "03 00 00 0000 0000 0000 0400 d00f 01 00
             1500 ab00000000000000 04 0a4d0009 141e 05 0300 04 ac02",
        ),
    );
}

fn each_golden_membership_packet(mut visit: impl FnMut(Packet<'_>, Vec<u8>)) {
    use fanwire_proto::wire::{Answer, Inquiry, ListedLane, Roles, TopicName};

    let [a, b, c, d] = &mut [const { Vec::new() }; 4];
    visit(
        Packet::Inquiry(Inquiry { serial: 7, topics: List::of(["a.b", "c"].map(TopicName), a) }),
        datagram("1b", "0700000000000000 0600 03 612e62 01 63"),
    );
    let roles = [true, false].map(|publishes| Roles { publishes, subscribes: !publishes });
    visit(
        Packet::Answer(Answer { serial: 7, roles: List::of(roles, b) }),
        datagram("1c", "0700000000000000 0200 01 02"),
    );
    let (group, members) = ("239.192.0.9:7641".parse().ok(), List::of([NodeId::from(0xAB)], c));
    let lanes = List::of([ListedLane { lane: LaneId(3), ring: false, group, members }], d);
    visit(
        Packet::Listing(Listing { lanes, ..Listing::empty(ListKind::Lanes, 0) }),
        datagram(
            "0b",
            "04 00 00 0000 0000 0000 1600 03000000 00 04 efc00009 d91d 0800 ab00000000000000",
        ),
    );
}

fn each_golden_regional_packet(mut visit: impl FnMut(Regional<'_>, Vec<u8>)) {
    let (publisher, lane, absent) = (NodeId::from(0xAB), LaneId(3), RankSet::of(5..7));
    let view = ViewId { publisher, lane, number: 2 };
    let [a, b, c] = &mut [const { Vec::new() }; 3];
    let mut ack = AggregateAck { stable: 9, seen: 20, absent, ..AggregateAck::empty(view) };
    ack.add_member(1, 15, Some(80));
    ack.add_member(2, 18, Some(70));
    let acks = List::of([ack], a);
    let nak = PeerNak {
        publisher,
        lane,
        requester: 0xCD.into(),
        stripe: 300,
        wanted: 0x8001,
        tries: 1,
        ttl: 3,
        exhausted: true,
    };
    let round = RoundId { digest: 0xC1, level: 1, origin: 5, timestamp: 300 };

    let (reply, waiting, aggregated, taken) = (true, false, true, Duration::from_micros(40));
    visit(
        Regional::AckRequest(AckRequest {
            lane,
            view: 2,
            sent: 300,
            stable: 9,
            leader: 1,
            reply,
            waiting,
            aggregated,
            round_time: taken,
            absent,
        }),
        datagram("0d", "03000000 02000000 ac02 09 0100 05 28 01 0500 0700"),
    );
    visit(
        Regional::Token(Token { round, acks, missing: List::of([nak], b) }),
        datagram(
            "0e",
            "c100000000000000 01 0500 ac02
             2400 ab00000000000000 03000000 02000000 09 14 0100 10 13 0200 47 51
             0100 0f 50 00 01 0500 0700
             1b00 ab00000000000000 03000000 cd00000000000000 ac02 0180 01 03 01",
        ),
    );
    visit(
        Regional::TokenAck(TokenAck { round, kind: TokenAckKind::Probe }),
        datagram("0f", "c100000000000000 01 0500 ac02 02"),
    );
    visit(
        Regional::PeerNak(nak),
        datagram("10", "ab00000000000000 03000000 cd00000000000000 ac02 0180 01 03 01"),
    );
    let hops = List::of([AggregationHop { lane, address: "10.77.0.2:7700".parse().unwrap() }], c);
    visit(
        Regional::Aggregate(Aggregate { publisher, hops, acks }),
        datagram(
            "11",
            "ab00000000000000 0b00 03000000 04 0a4d0002 141e
             2400 ab00000000000000 03000000 02000000 09 14 0100 10 13 0200 47 51
             0100 0f 50 00 01 0500 0700",
        ),
    );
}

fn each_golden_frame(mut visit: impl FnMut(Frame<'_>, Vec<u8>)) {
    let (topic, lane, barrier, name) = (TopicId(200), LaneId(3), BarrierId(4), "a.b");
    let messages = [hex("00 02 6869 8080"), vec![0x55; 128]].concat();
    visit(
        Frame::Run(Run { topic, seq: 7, count: 3, bytes: &messages }),
        [hex("01 8b00 0300 c801 07"), messages.clone()].concat(),
    );
    visit(
        Frame::Fragment(Fragment { topic, seq: 7, total: 5000, offset: 1400, bytes: b"hi" }),
        hex("02 0900 c801 07 8827 f80a 6869"),
    );
    visit(Frame::Bind { topic, name }, hex("03 0600 c801 03 612e62"));
    let buffer = &mut vec![];
    let sessions = List::of([SessionId(2), SessionId(9)], buffer);
    visit(Frame::Barrier { barrier, sessions }, hex("04 0b00 04 0800 02000000 09000000"));
    let max_stall = Some(Duration::from_secs(10));
    visit(Frame::MaxStall { topic, max_stall }, hex("07 0600 c801 80ade204"));
    visit(Frame::MaxStall { topic, max_stall: None }, hex("07 0300 c801 00"));
    let begin = Begin { barrier, version: Version(5), since: Version(2), ..Begin::default() };
    visit(Frame::Begin(Begin { partial: true, ..begin }), hex("10 0400 04 05 02 01"));
    visit(Frame::Begin(Begin { snapshot: true, ..begin }), hex("10 0400 04 05 02 02"));
    visit(Frame::Await { lane, packet: 300 }, hex("11 0600 03000000 ac02"));
    visit(Frame::Leave { lane }, hex("12 0400 03000000"));
    let group = Some("239.192.0.9:7641".parse().unwrap());
    for (direct, shared, pace, bytes) in [
        (true, false, Pace::Slowest, hex("13 0f00 03000000 01 04 efc00009 d91d 0200 01")),
        (false, true, Pace::Fastest, hex("13 0f00 03000000 01 04 efc00009 d91d 0200 0c")),
        (false, false, Pace::Source, hex("13 0f00 03000000 01 04 efc00009 d91d 0200 10")),
    ] {
        let (first, members, ring) = (1, 2, false);
        visit(Frame::Join { lane, first, group, members, direct, ring, pace, shared }, bytes);
    }
    let (group, direct, pace, shared) = (None, false, Pace::Slowest, false);
    visit(
        Frame::Join { lane, first: 1, group, members: 2, direct, ring: true, pace, shared },
        hex("13 0900 03000000 01 00 0200 02"),
    );
    visit(
        Frame::Assign { subscription: SubscriptionId(300), from: LaneId::NONE, to: lane },
        hex("17 0a00 ac02 00000000 03000000"),
    );
    visit(
        Frame::Buffer(BufferFrame { topic, seq: 8, len: 300, place: 65 }),
        hex("08 0600 c801 08 ac02 41"),
    );
    visit(Frame::OrderGroup(5), hex("18 0100 05"));
    visit(Frame::Topic { topic, next: 8, name }, hex("14 0700 c801 08 03 612e62"));
    visit(
        Frame::Retained(Retained {
            lane,
            subscription: SubscriptionId(5),
            topic,
            first: 2,
            next: 8,
            name,
        }),
        hex("1b 0d00 03000000 05 c801 02 08 03 612e62"),
    );
    visit(Frame::Served, hex("1c 0000"));
    let member =
        ViewMember { id: 0xAB.into(), address: "10.77.0.2:7700".parse().unwrap(), binding: true };
    let mut listed = Vec::new();
    let members = List::of([member], &mut listed);
    visit(
        Frame::RegionView(ViewPage { number: 2, replicas: 5, total: 17, offset: 16, members }),
        hex("05 1c00 02000000 0500 1100 1000 1000 ab00000000000000 04 0a4d0002 141e 01"),
    );
    visit(Frame::Resume, hex("15 0000"));
    visit(Frame::End { aborted: false }, hex("16 0100 00"));
    visit(Frame::End { aborted: true }, hex("16 0100 01"));
    let piece = DirectFragment { total: 300, offset: 2, bytes: b"ab" };
    visit(Frame::Direct(piece), hex("20 0500 ac02 02 6162"));
}

fn data_with(frames: &[u8]) -> Vec<u8> {
    [datagram("01", "03000000 0000000000000000"), frames.to_vec()].concat()
}

fn frames_of(datagram: &[u8]) -> Result<Vec<Frame<'_>>, Rejected> {
    match Packet::decode(datagram)?.1 {
        Packet::Data(data) => Ok(data.frames.collect()),
        other => panic!("{other:?}"),
    }
}

#[test]
fn every_packet_has_its_bytes() {
    each_golden_packet(|packet, bytes| {
        let mut encoded = Vec::new();
        packet.encode(header(), &mut encoded);
        assert_eq!(encoded, bytes, "{packet:?}");
        assert_eq!(Packet::decode(&bytes), Ok((header(), packet)));
    });
}

#[test]
fn every_frame_has_its_bytes() {
    each_golden_frame(|frame, bytes| {
        let mut encoded = Vec::new();
        frame.encode(&mut encoded);
        assert_eq!(encoded, bytes, "{frame:?}");
        assert_eq!(frames_of(&data_with(&bytes)), Ok(vec![frame]));
    });
}

#[test]
fn counters_keep_their_places_in_statistics() {
    let pinned = "
        messages_published messages_delivered messages_lost messages_conflated delivered_multicast
        delivered_unicast delivered_tcp delivered_shm data_packets_sent data_bytes_sent
        ring_records_written ring_bytes_written repair_packets_sent repair_bytes_sent
        multicast_repair_packets_sent peer_repair_packets_sent data_packets_received
        duplicate_packets_received control_packets_sent control_packets_received
        discovery_packets_sent discovery_packets_received naks_sent naks_received naks_refused
        packets_given_up heartbeats_sent datagrams_rejected datagrams_dropped_by_injection
        send_errors subscribers_joined subscribers_left_behind multicast_failures reconnections
        cuts longest_batching_ns breaches_batching longest_rate_limit_ns breaches_rate_limit
        longest_pace_ns breaches_pace longest_socket_queue_ns breaches_socket_queue
        longest_repair_ns breaches_repair longest_reordering_ns breaches_reordering
        longest_late_timer_ns breaches_late_timer longest_application_queue_ns
        breaches_application_queue history_packets_sent history_bytes_sent
        primary_path_packets_received primary_path_packets_first primary_path_packets_missed
        primary_path_failures primary_path_nodes_down redundant_path_packets_received
        redundant_path_packets_first redundant_path_packets_missed redundant_path_failures
        redundant_path_nodes_down path_copies_unsent packets_cached tokens_sent
        ring_members_skipped aggregates_received datagrams_unauthentic datagrams_stale
        datagrams_repeated peers_moved subscribers_set_aside";
    let pinned: Vec<_> = pinned.split_whitespace().collect();
    let names: Vec<_> = Counters::default().iter().map(|(name, _)| name).collect();
    assert_eq!(names, pinned);
}

#[test]
fn later_releases_can_add_to_the_wire() {
    each_golden_packet(|packet, bytes| {
        if !matches!(packet, Packet::Data(_) | Packet::Query(_) | Packet::Segment(_)) {
            assert_eq!(Packet::decode(&[bytes, hex("ee ee ee")].concat()), Ok((header(), packet)));
        }
    });
    let extended = data_with(&hex("77 0200 eeee  15 0100 ee  00 ffff"));
    assert_eq!(frames_of(&extended), Ok(vec![Frame::Unknown, Frame::Resume]));
    assert_eq!(Packet::decode(&datagram("7f", "")), Err(Rejected::UnknownKind(0x7F)));
    assert_eq!(Packet::decode(&hex("4657 01 01")), Err(Rejected::UnknownVersion(1)));
    assert_eq!(other_version(&hex("4657 03 01 07000000 8877665544332211")), Some((3, header())));
}

#[test]
fn what_a_later_release_says_of_messages_is_never_skipped() {
    let header = RunHeader { topic: TopicId(200), seq: 7, count: 1 };
    let run = Run { topic: header.topic, seq: 7, count: 1, bytes: b"\x02hi" };
    for (bytes, frame) in [
        ("06 0900 0100 c801 07 00 02 6869", Frame::Run(run)),
        ("06 0900 0100 c801 07 80 ee eeee", Frame::UnknownMessages(header)),
        ("40 0700 0100 c801 07 eeee", Frame::UnknownMessages(header)),
        ("5f 0500 0100 c801 07", Frame::UnknownMessages(header)),
        ("16 0100 ee", Frame::End { aborted: true }),
    ] {
        assert_eq!(frames_of(&data_with(&hex(bytes))), Ok(vec![frame]), "{bytes}");
    }
}

#[test]
fn a_packet_with_one_bad_frame_is_rejected_whole() {
    for bad in [
        "01 0600 0200 00 01 01 61",     // fewer messages than its count
        "01 0700 0100 00 01 01 6162",   // bytes left over
        "01 0500 0100 00 00 00",        // message number 0
        "02 0600 00 01 02 01 6162",     // a fragment past its total
        "02 0800 00 01 81808020 00 61", // a message over the limit
        "03 0500 00 03 612e2a",         // a wildcard in a topic
        "13 0f00 03000000 01 04 0a000001 d91d 0200 00", // a group that is not multicast
        "06 0700 0200 00 01 00 01 61",  // a flagged run with fewer messages than its count
        "40 0200 0100",                 // messages that are not named
        "15 0100",                      // cut short
    ] {
        assert_eq!(
            frames_of(&data_with(&hex(&format!("15 0000 {bad}")))),
            Err(Rejected::Malformed),
            "{bad}"
        );
    }
}

proptest! {
    #[test]
    fn no_damage_makes_the_decoder_panic(damage: Vec<(usize, u8)>, keep: usize) {
        let decode = |mut bytes: Vec<u8>| {
            for (at, byte) in damage.iter().take(3) {
                let len = bytes.len();
                bytes[at % len] = *byte;
            }
            for bytes in [&bytes[..], &bytes[..keep % bytes.len()]] {
                if let Ok((header, packet)) = Packet::decode(bytes) {
                    let mut again = Vec::new();
                    packet.encode(header, &mut again);
                    assert_eq!(Packet::decode(&again), Ok((header, packet)));
                }
            }
        };
        each_golden_packet(|_, bytes| decode(bytes));
        each_golden_frame(|_, bytes| decode(data_with(&bytes)));
    }
}

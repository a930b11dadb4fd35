use fanwire_pcap::packets::fanwire::*;
use fanwire_pcap::packets::numbered;
use fanwire_pcap::{MS, SECOND, Trace};
use serde_json::json;

use crate::{analyze, assert_has, extract_text};

const SENDER: &str = "10.0.0.1:900";
const SUBSCRIBER: &str = "10.0.0.2:902";
const OTHER_SUBSCRIBER: &str = "10.0.0.3:903";
const GROUP: &str = "239.192.1.1:7641";
const LANE: u32 = 2;

/// Packet `number` holds messages 10 × `number` + 1 and the nine after it.
fn nth(number: u64) -> Vec<u8> {
    let name = if number == 0 { bind(0, "prices") } else { Vec::new() };
    data(LANE, number, &[name, run(0, number * 10 + 1..number * 10 + 11)])
}

/// Loses packets 0 and 2, which are repaired, and 4, which only a heartbeat shows.
pub fn lossy_lane() -> Trace {
    let mut trace = Trace::default();
    trace
        .udp(0, SENDER, GROUP, &beacon(PUBLISHER, "feed"))
        .udp(0, SUBSCRIBER, GROUP, &beacon(7, "desk"))
        .udp(0, SENDER, SUBSCRIBER, &data(1, 0, &[join(LANE, 0)]))
        .udp(MS, SENDER, GROUP, &nth(1))
        .udp(2 * MS, SENDER, GROUP, &nth(3))
        .udp(3 * MS, SUBSCRIBER, SENDER, &nak(7, LANE, 0, 1))
        .udp(3 * MS, SUBSCRIBER, SENDER, &nak(7, LANE, 2, 1))
        .udp(4 * MS, SENDER, SUBSCRIBER, &nth(0))
        .udp(9 * MS, SENDER, GROUP, &nth(2))
        .udp(2 * SECOND, SENDER, GROUP, &heartbeat(LANE, 5));
    trace
}

#[test]
fn gaps_repairs_askers_and_silences_are_found() {
    let shared = json!({
        "publisher": "0000000000000abc", "name": "feed", "lane": LANE, "private": false,
        "group": GROUP, "data_packets": 4, "messages": 40,
        "topics": [{"name": "prices", "messages": 40}],
        "gaps": 3, "missing": 3, "unrepaired": 1, "requests": 2, "repairs": 2,
        "repair_time": {"count": 2, "max_ns": 7 * MS}, "answer_time": {"count": 2, "max_ns": 6 * MS},
        "askers": [{"address": SUBSCRIBER, "name": "desk", "requests": 2, "asked_for": 2}],
        "silences": 1, "longest_silence_ns": 2 * SECOND - 9 * MS,
    });
    let file = lossy_lane().pcap();
    assert_has(&analyze(&file).lanes, json!([{"lane": 1, "private": true}, shared]));
    assert_eq!(extract_text(&file, Some("prices")).0, numbered(1..41));
}

#[test]
fn a_snap_length_hides_the_messages_but_not_the_gaps() {
    let expected =
        json!({"data_packets": 4, "cut_short": 4, "messages": 0, "gaps": 3, "repairs": 2});
    assert_has(&analyze(&lossy_lane().snapped(120)).lanes[1], expected);
}

#[test]
fn sending_to_a_second_subscriber_is_no_repair_unless_it_asked() {
    let mut trace = Trace::default();
    for (to, number) in [
        (SUBSCRIBER, 0),
        (OTHER_SUBSCRIBER, 0),
        (SUBSCRIBER, 1),
        (OTHER_SUBSCRIBER, 1),
        (SUBSCRIBER, 2),
    ] {
        trace.udp(0, SENDER, to, &nth(number));
    }
    trace.udp(1, OTHER_SUBSCRIBER, SENDER, &nak(8, LANE, 2, 1)).udp(
        2,
        SENDER,
        OTHER_SUBSCRIBER,
        &nth(2),
    );
    let expected = json!([{"group": null, "messages": 30, "copies": 2, "repairs": 1, "gaps": 0}]);
    assert_has(&analyze(&trace.pcap()).lanes, expected);
}

#[test]
fn a_repair_of_what_came_before_the_capture_opens_no_gap() {
    let mut trace = Trace::default();
    trace.udp(0, SENDER, GROUP, &nth(9)).udp(1, SENDER, SUBSCRIBER, &nth(2));
    let expected = json!([{"gaps": 0, "unrepaired": 0, "repairs": 1, "topics": [{"name": "#0"}]}]);
    assert_has(&analyze(&trace.pcap()).lanes, expected);
}

#[test]
fn a_bundle_from_segmentation_offload_is_taken_apart() {
    let mut packets = [0, 1, 2].map(nth);
    packets[..2].iter_mut().for_each(|packet| packet.resize(200, 0));
    let file = Trace::default().udp(0, SENDER, GROUP, &packets.concat()).pcap();
    let expected = json!({
        "udp_datagrams": 1, "bundles": 1,
        "lanes": [{"data_packets": 3, "messages": 30}], "groups": [{"datagrams": 3}],
    });
    assert_has(&analyze(&file), expected);
    assert_eq!(extract_text(&file, None).0, numbered(1..31));
}

#[test]
fn a_bundle_that_a_snap_length_hides_is_pointed_out() {
    let mut packets = [0, 1].map(nth);
    packets[0].resize(1472, 0);
    let file = Trace::default().udp(0, SENDER, GROUP, &packets.concat()).snapped(96);
    assert_has(&analyze(&file), json!({"cut_bundles": 1, "lanes": [{"data_packets": 1}]}));
}

#[test]
fn fragments_make_a_message_only_if_all_are_there() {
    let (text, mut trace) = ("a long message", Trace::default());
    let packets = [
        (0, vec![bind(0, "t"), bind(1, "other"), run(1, 1..3), fragment(0, 1, text, 0..4)]),
        (2, vec![fragment(0, 1, text, 9..14), fragment(0, 2, text, 0..4)]),
        (1, vec![fragment(0, 1, text, 4..9)]),
        (1, vec![fragment(0, 1, text, 4..9)]),
        (4, vec![run(0, 3..4)]),
    ];
    for (number, frames) in packets {
        trace.udp(0, SENDER, GROUP, &data(LANE, number, &frames));
    }
    let (messages, extracted) = extract_text(&trace.pcap(), Some("t"));
    assert_eq!(messages, [text, "msg-3"]);
    assert_eq!(extracted.first_gaps, [[2, 2]]);
}

#[test]
fn a_message_on_several_lanes_counts_for_each_and_is_extracted_once() {
    let (text, mut trace) = ("a long message", Trace::default());
    // Each lane cuts the third message where its own packets end, and each loses a different part.
    for (lane, number, frames) in [
        (2, 0, vec![bind(0, "t"), run(0, 1..3), fragment(0, 3, text, 0..4)]),
        (3, 0, vec![bind(0, "t"), run(0, 1..2)]),
        (3, 2, vec![fragment(0, 3, text, 2..14), run(0, 4..6)]),
        (2, 2, vec![fragment(0, 3, text, 9..14), run(0, 4..5)]),
    ] {
        trace.udp(0, SENDER, GROUP, &data(lane, number, &frames));
    }
    let each = json!({"topics": [{"name": "t", "messages": 4}], "missing": 1, "copies": 0});
    assert_has(&analyze(&trace.pcap()).lanes, json!([each, each]));
    let (messages, extracted) = extract_text(&trace.pcap(), None);
    assert_eq!(messages, ["msg-1", "msg-2", text, "msg-4", "msg-5"]);
    assert_eq!(extracted.missing, 0);
}

#[test]
fn what_a_lane_sends_between_a_leave_and_a_join_is_not_missing() {
    let lane_with = |control_frames: &[Vec<u8>], later_packets: &[u64]| {
        let mut trace = Trace::default();
        trace.udp(0, SENDER, GROUP, &nth(0));
        trace.udp(1, SENDER, SUBSCRIBER, &data(1, 0, control_frames));
        later_packets.iter().for_each(|&number| _ = trace.udp(2, SENDER, GROUP, &nth(number)));
        analyze(&trace.pcap()).lanes.remove(1)
    };
    let rejoin = [frame(18, &[&LANE.to_le_bytes()]), join(LANE, 3)];
    assert_has(&lane_with(&rejoin, &[3]), json!({"gaps": 0, "unrepaired": 0}));
    assert_has(&lane_with(&rejoin, &[5]), json!({"missing": 2, "unrepaired": 2}));
    // The publisher's own host sees every packet, some of them after the Join.
    assert_has(&lane_with(&rejoin, &[1, 2, 3]), json!({"data_packets": 4, "repairs": 0}));
    assert_has(&lane_with(&rejoin[1..], &[3]), json!({"missing": 2}));
}

#[test]
fn a_hold_is_a_known_packet() {
    let fields: [&[u8]; 4] = [&PUBLISHER.to_le_bytes(), &[1, 0, 0, 0], &[0; 8], &[3, 0, 5, 0, 9]];
    let file = Trace::default().udp(0, SUBSCRIBER, SENDER, &packet(43, 7, &fields)).pcap();
    assert_has(&analyze(&file), json!({"fanwire_packets": 1, "fanwire_unknown": 0, "lanes": []}));
}

#[test]
fn packets_and_frames_of_later_releases_are_passed_over() {
    let mut trace = Trace::default();
    trace.udp(0, SENDER, GROUP, &packet(200, PUBLISHER, &[b"new"]));
    trace.udp(1, SENDER, GROUP, &data(LANE, 0, &[frame(200, &[b"new"]), run(0, 1..3)]));
    assert_has(&analyze(&trace.pcap()), json!({"fanwire_unknown": 1, "lanes": [{"messages": 2}]}));
}

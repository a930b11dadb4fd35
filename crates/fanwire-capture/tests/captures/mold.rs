use std::collections::BTreeSet;

use fanwire_capture::ChoiceError;
use fanwire_pcap::packets::{mold, mold_header, mold_of, numbered};
use fanwire_pcap::{MS, SECOND, Trace};
use proptest::prelude::*;
use serde_json::json;

use crate::{analyze, assert_has, extract_text};

const SENDER: &str = "10.0.0.1:900";
const SERVER: &str = "10.0.0.1:902";
const CLIENT: &str = "10.0.0.2:903";
const GROUP: &str = "239.1.1.1:901";
const OTHER_GROUP: &str = "239.1.1.2:901";

fn feed(packets: impl IntoIterator<Item = Vec<u8>>) -> Trace {
    let mut trace = Trace::default();
    (0..).zip(packets).for_each(|(nth, packet)| _ = trace.udp(nth * MS, SENDER, GROUP, &packet));
    trace
}

/// Loses 11 to 30, which two replies repair, and 41 to 45, which only the end of session shows.
pub fn lossy_session() -> Trace {
    let mut trace = feed([mold("DAY1", 1..11), mold("DAY1", 31..41)]);
    trace
        .udp(2 * MS, CLIENT, SERVER, &mold_header("DAY1", 11, 20))
        .udp(3 * MS, SERVER, CLIENT, &mold("DAY1", 11..21))
        .udp(4 * MS, CLIENT, SERVER, &mold_header("DAY1", 21, 65535))
        .udp(8 * MS, SERVER, CLIENT, &mold("DAY1", 21..36))
        .udp(SECOND, SENDER, GROUP, &mold_header("DAY1", 41, 0))
        .udp(4 * SECOND, SENDER, GROUP, &mold_header("DAY1", 46, 65535));
    trace
}

#[test]
fn gaps_repairs_askers_and_silences_are_found_even_from_headers_alone() {
    let expected = json!([{
        "session": "DAY1", "group": GROUP, "source": SENDER, "first_seq": 1, "last_seq": 45,
        "messages": 20, "payload_bytes": 111, "heartbeats": 1, "end_of_session": 1,
        "gaps": 2, "missing": 25, "first_gaps": [[11, 30], [41, 45]], "unrepaired": 5,
        "requests": 2, "repairs": 2, "repair_messages": 25,
        "repair_time": {"count": 1, "max_ns": 7 * MS}, "answer_time": {"count": 2, "max_ns": 4 * MS},
        "askers": [{"address": CLIENT, "requests": 2}],
        "silences": 1, "longest_silences": [{"start_ns": SECOND, "duration_ns": 3 * SECOND}],
    }]);
    assert_has(&analyze(&lossy_session().pcap()).mold, expected.clone());
    assert_has(&analyze(&lossy_session().snapped(64)).mold, expected);
}

#[test]
fn extraction_puts_repairs_in_place_and_names_what_is_missing() {
    let (messages, extracted) = extract_text(&lossy_session().pcap(), Some("DAY1"));
    assert_eq!(messages, numbered(1..41));
    assert_eq!((extracted.missing, extracted.first_gaps), (5, vec![[41, 45]]));
}

#[test]
fn late_and_repeated_packets_are_no_gaps_wherever_the_capture_starts() {
    let packets = [20..30, 10..20, 40..50, 30..40, 30..40];
    let trace =
        feed(packets.map(|numbers| mold("S", 7_000_000 + numbers.start..7_000_000 + numbers.end)));
    let expected = json!({
        "first_seq": 7_000_010, "messages": 40, "gaps": 0, "late_packets": 2,
        "duplicate_messages": 10, "repairs": 0,
    });
    assert_has(&analyze(&trace.pcap()).mold[0], expected);
}

#[test]
fn a_lone_heartbeat_is_a_session() {
    let report = analyze(&feed([mold_header("IDLE", 99, 0)]).pcap());
    assert_has(&report.mold, json!([{"session": "IDLE", "heartbeats": 1, "first_seq": null}]));
}

#[test]
fn a_name_that_is_not_text_needs_two_packets_and_is_escaped() {
    let packets = [mold("\x1b[2J", 1..3), mold("\x1b[2J", 3..5)];
    assert!(analyze(&feed(packets[..1].to_vec()).pcap()).mold.is_empty());
    assert_has(
        &analyze(&feed(packets).pcap()).mold,
        json!([{"session": r"\x1b[2J", "messages": 4}]),
    );
}

#[test]
fn a_packet_that_contradicts_its_count_is_malformed() {
    let (short, long) = (mold("S", 3..5)[..25].to_vec(), [mold("S", 3..5), vec![0]].concat());
    let report = analyze(&feed([mold("S", 1..3), short, long]).pcap());
    assert_has(&report.mold, json!([{"messages": 2, "malformed": 2}]));
}

#[test]
fn a_bundle_from_segmentation_offload_is_taken_apart() {
    let file = feed([[10..20, 20..30, 30..32].map(|numbers| mold("S", numbers)).concat()]).pcap();
    let expected = json!({
        "udp_datagrams": 1, "bundles": 1,
        "mold": [{"data_packets": 3, "messages": 22}], "groups": [{"datagrams": 3}],
    });
    assert_has(&analyze(&file), expected);
    assert_eq!(extract_text(&file, None).0, numbered(10..32));
}

#[test]
fn repairs_that_come_before_the_feed_belong_to_it() {
    let mut trace = Trace::default();
    trace.udp(0, CLIENT, SERVER, &mold_header("S", 1, 4)).udp(1, SERVER, CLIENT, &mold("S", 1..5));
    assert_has(&analyze(&trace.pcap()).mold, json!([{"group": null, "repairs": 1}]));
    trace.udp(2, SENDER, GROUP, &mold("S", 5..9));
    for trace in [Trace(trace.0[1..].to_vec()), trace] {
        let expected = json!([{"group": GROUP, "messages": 4, "gaps": 0, "repairs": 1}]);
        assert_has(&analyze(&trace.pcap()).mold, expected);
        assert_eq!(extract_text(&trace.pcap(), None).0, numbered(1..9));
    }
}

#[test]
fn a_feed_may_go_to_one_host() {
    let mut trace = Trace::default();
    trace.udp(0, SENDER, CLIENT, &mold("S", 1..3)).udp(1, SENDER, CLIENT, &mold("S", 5..7));
    trace.udp(2, CLIENT, SERVER, &mold_header("S", 3, 2)).udp(3, SERVER, CLIENT, &mold("S", 3..5));
    trace.udp(4, SENDER, CLIENT, &mold("S", 7..9));
    let expected =
        json!([{"group": CLIENT, "messages": 6, "gaps": 1, "repairs": 1, "unrepaired": 0}]);
    assert_has(&analyze(&trace.pcap()).mold, expected);
}

#[test]
fn an_a_and_a_b_feed_fill_each_others_gaps() {
    let mut trace = Trace::default();
    for seq in 1..=9 {
        for (group, lost) in [(GROUP, [3, 7]), (OTHER_GROUP, [5, 7])] {
            if !lost.contains(&seq) {
                trace.udp(seq, SENDER, group, &mold("S", seq..seq + 1));
            }
        }
    }
    let side = |twin| json!({"twin": twin, "gaps": 2, "unrepaired": 1});
    assert_has(&analyze(&trace.pcap()).mold, json!([side(OTHER_GROUP), side(GROUP)]));
    assert_eq!(extract_text(&trace.pcap(), None).0, numbered([1, 2, 3, 4, 5, 6, 8, 9]));
}

#[test]
fn channels_that_share_a_name_stay_apart() {
    let mut trace = feed([mold("S", 1..3), mold("S", 3..5)]);
    for (seq, message) in [(1, "a"), (3, "c")] {
        trace.udp(SECOND, SENDER, OTHER_GROUP, &mold_of("S", seq, &[message]));
    }
    trace.udp(SECOND, CLIENT, SERVER, &mold_header("S", 2, 1));
    let file = trace.udp(SECOND, SERVER, CLIENT, &mold_of("S", 2, &["b"])).pcap();

    let report = analyze(&file);
    assert_has(&report.mold, json!([{"twin": null, "repairs": 0}, {"gaps": 1, "repairs": 1}]));
    let names = [GROUP, OTHER_GROUP].map(|group| format!("S@{group}"));
    assert_eq!(report.choose(Some("S")), Err(ChoiceError::Several(names.to_vec())));
    assert_eq!(extract_text(&file, Some(&names[0])).0, numbered(1..5));
    assert_eq!(extract_text(&file, Some(&names[1])).0, ["a", "b", "c"]);
}

#[test]
fn zeros_and_padded_text_are_not_sessions() {
    let padded = [&b"hello"[..], &[0; 15]].concat();
    let packets = [vec![0; 20], vec![0; 1400], padded, b"twenty bytes of text".to_vec()];
    let trace = feed([packets.clone(), packets].concat());
    assert!(analyze(&trace.pcap()).mold.is_empty() && analyze(&trace.snapped(96)).mold.is_empty());
}

proptest! {
    #[test]
    fn random_datagrams_are_not_sessions(
        packets in prop::collection::vec(prop::collection::vec(any::<u8>(), 18..40), 0..50),
    ) {
        prop_assert!(analyze(&feed([packets.clone(), packets].concat()).pcap()).mold.is_empty());
    }

    #[test]
    fn every_message_is_extracted_or_reported(starts in prop::collection::vec(1..200u64, 1..60)) {
        let file = feed(starts.iter().map(|start| mold("S", *start..start + 5))).pcap();
        let sent: BTreeSet<_> = starts.iter().flat_map(|start| *start..start + 5).collect();
        let span = sent.last().unwrap() + 1 - sent.first().unwrap();
        let ((messages, extracted), report) = (extract_text(&file, None), analyze(&file));
        prop_assert_eq!(messages, numbered(sent));
        prop_assert_eq!(extracted.messages + extracted.missing, span);
        let session = &report.mold[0];
        prop_assert_eq!((session.messages, session.gaps), (extracted.messages, extracted.gaps));
        prop_assert_eq!(&session.first_gaps, &extracted.first_gaps);
    }
}

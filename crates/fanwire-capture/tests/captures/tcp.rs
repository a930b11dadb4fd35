use fanwire_capture::Options;
use fanwire_pcap::packets::{ACK, CWR, ECE, FIN, RST, SYN, Tcp};
use fanwire_pcap::{MS, Trace};
use serde_json::json;

use crate::{analyze, analyze_with, assert_has};

const UP: Tcp<'_> = Tcp::new("10.0.0.1:4000", "10.0.0.2:80");
const DOWN: Tcp<'_> = Tcp::new("10.0.0.2:80", "10.0.0.1:4000");

/// The segments, a millisecond apart.
fn trace<'a>(segments: impl IntoIterator<Item = Tcp<'a>>) -> Trace {
    Trace((0..).zip(segments).map(|(nth, segment)| (nth * MS, segment.packet())).collect())
}

fn handshake(mss: u16) -> [Tcp<'static>; 3] {
    let mss = Some(mss);
    [Tcp { seq: 0, flags: SYN, mss, ..UP }, Tcp { seq: 0, flags: SYN | ACK, mss, ..DOWN }, UP]
}

fn data(seq: u32) -> Tcp<'static> {
    Tcp { seq, len: 100, ..UP }
}

pub fn call() -> Trace {
    let rest = [
        data(1),
        data(101),
        Tcp { ack: 201, ..DOWN },
        Tcp { ack: 201, len: 2, flags: ACK | FIN, ..DOWN },
        Tcp { seq: 201, ack: 4, flags: ACK | FIN, ..UP },
        Tcp { seq: 4, ack: 202, ..DOWN },
    ];
    trace(handshake(1460).into_iter().chain(rest))
}

#[test]
fn a_call_is_accounted_for_even_from_its_headers_alone() {
    let expected = json!([{
        "a": "10.0.0.1:4000", "packets": 9, "payload_bytes": 202, "pure_acks": 3,
        "pure_ack_share": 1.0 / 3.0, "handshake_ns": 2 * MS, "handshake_share": 0.25,
        "retransmissions": 0, "out_of_order": 0, "holes": 0,
        "a_to_b": {"packets": 5, "payload_bytes": 200, "pure_acks": 1},
        "b_to_a": {"packets": 4, "payload_bytes": 2, "pure_acks": 2},
    }]);
    assert_has(&analyze(&call().pcap()).tcp, expected.clone());
    assert_has(&analyze(&call().snapped(54)).tcp, expected);
}

#[test]
fn repeats_late_arrivals_and_early_ones_are_told_apart_across_a_wrap() {
    for base in [0, u32::MAX - 250] {
        let segments = [1, 301, 401, 101, 201, 401, 501].map(|seq| data(base.wrapping_add(seq)));
        let expected =
            json!({"holes": 1, "behind_hole": 2, "out_of_order": 2, "retransmissions": 1});
        assert_has(&analyze(&trace(segments).pcap()).tcp[0].a_to_b, expected);
    }
}

#[test]
fn a_hole_that_is_acknowledged_was_the_captures_own() {
    let segments = [data(1), data(201), Tcp { ack: 301, ..DOWN }, data(301)];
    let expected = json!({"holes": 1, "uncaptured_bytes": 100, "behind_hole": 1});
    let connection = &analyze(&trace(segments).pcap()).tcp[0];
    assert_has(&connection.a_to_b, expected.clone());
    assert_has(connection, expected);
}

#[test]
fn probes_of_a_zero_window_and_keep_alives_are_no_retransmissions() {
    let (full, probe) = (Tcp { ack: 101, window: 0, ..DOWN }, Tcp { len: 1, ..data(101) });
    let (opened, keep_alive) = (Tcp { ack: 101, ..DOWN }, Tcp { len: 1, ..data(200) });
    let reset = Tcp { flags: RST, window: 0, ..DOWN };
    let segments = [data(1), full, probe, full, probe, opened, data(101), keep_alive, reset];
    let expected = json!({
        "zero_windows": 2, "retransmissions": 0,
        "probes": 3, "zero_window_ns": 4 * MS, "resets": 1, "largest_packet": 140,
        "a_to_b": {"probes": 3}, "b_to_a": {"zero_window_ns": 4 * MS, "resets": 1},
    });
    assert_has(&analyze(&trace(segments).pcap()).tcp[0], expected);
}

#[test]
fn congestion_flags_leave_out_the_offer_in_the_handshake() {
    let segments = [
        Tcp { seq: 0, flags: SYN | ECE | CWR, ..UP },
        Tcp { seq: 0, flags: SYN | ACK | ECE, ..DOWN },
        Tcp { marked: true, ..data(1) },
        Tcp { flags: ACK | ECE, ..DOWN },
        Tcp { flags: ACK | CWR, ..data(101) },
    ];
    let expected = json!({
        "congestion_flags": 3,
        "a_to_b": {"ce": 1, "ece": 0, "cwr": 1}, "b_to_a": {"ce": 0, "ece": 1, "cwr": 0},
    });
    assert_has(&analyze(&trace(segments).pcap()).tcp[0], expected);
}

#[test]
fn the_mtu_is_the_given_one_or_the_handshakes_or_ethernets() {
    let segments = [Tcp { len: 1460, ..UP }, Tcp { seq: 1461, len: 8000, ..UP }];
    let above = |trace: Trace, mtu| {
        let report = analyze_with(&trace.pcap(), &Options { mtu, ..Options::default() });
        (report.tcp[0].mtu, report.tcp[0].above_mtu)
    };
    let after = |mss| trace(handshake(mss).into_iter().chain(segments));
    assert_eq!(above(trace(segments), None), (1500, 1));
    assert_eq!(above(after(8960), None), (9000, 0));
    assert_eq!(above(after(8960), Some(1400)), (1400, 2));
}

#[test]
fn an_offloaded_segment_with_no_ip_length_has_that_of_its_frame() {
    let mut trace = trace([Tcp { len: 5000, ..UP }]);
    trace.0[0].1[2..4].fill(0);
    assert_has(&analyze(&trace.snapped(96)).tcp, json!([{"payload_bytes": 5000, "above_mtu": 1}]));
}

#[test]
fn a_repeated_syn_lengthens_the_handshake_and_a_new_one_starts_a_connection() {
    let [syn, ..] = handshake(1460);
    let segments = [&[syn][..], &handshake(1460), &[data(1), Tcp { seq: 9000, ..syn }]].concat();
    let expected = json!([
        {"packets": 5, "handshake_ns": 3 * MS, "retransmissions": 1},
        {"packets": 1, "handshake_ns": null, "holes": 0},
    ]);
    assert_has(&analyze(&trace(segments).pcap()).tcp, expected);
}

#[test]
fn ports_choose_the_connections() {
    let file = trace([UP, Tcp::new("10.0.0.1:4001", "10.0.0.2:443"), DOWN]).pcap();
    let report = analyze_with(&file, &Options { ports: vec![80], ..Options::default() });
    assert_has(&report, json!({"packets": 3, "tcp": [{"b": "10.0.0.2:80", "packets": 2}]}));
}

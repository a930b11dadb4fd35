//! A TCP connection, for a person.

use fanwire_capture::{Connection, DirectionStats};
use indicatif::HumanCount;

use super::text::{Page, percent, period};
use crate::common::text::format::{bytes, many, nanoseconds};

type Count = fn(&DirectionStats) -> u64;

const ALWAYS: [(&str, Count); 3] = [
    ("packets", |way| way.packets),
    ("payload bytes", |way| way.payload_bytes),
    ("pure ACKs", |way| way.pure_acks),
];

/// Shown when they happened, with what they mean.
const EVENTS: [(&str, Count, &str); 11] = [
    ("retransmissions", |way| way.retransmissions, "repeat bytes that were already captured"),
    ("holes", |way| way.holes, "jumps in the sequence numbers"),
    ("out of order", |way| way.out_of_order, "came late into a hole: resent, or overtaken"),
    ("behind a hole", |way| way.behind_hole, "came early and waited (Linux's TCPOFOQueue)"),
    ("uncaptured bytes", |way| way.uncaptured_bytes, "acknowledged, so only the capture lost them"),
    ("zero windows", |way| way.zero_windows, "this end had no room to receive"),
    ("probes", |way| way.probes, "keep-alives, and tests of a zero window"),
    ("CE marks", |way| way.ce, "a router on the way was congested"),
    ("ECE flags", |way| way.ece, "tell the other end of congestion"),
    ("CWR flags", |way| way.cwr, "this end slowed down for congestion"),
    ("resets", |way| way.resets, "refuse or abort the connection"),
];

pub fn connection(page: &mut Page, tcp: &Connection) {
    let when = period(tcp.start_ns, tcp.duration_ns);
    page.heading(format_args!("TCP {} (A) to {} (B), {when}", tcp.a, tcp.b));
    page.row("", format_args!("{:>14} {:>14}", "from A", "from B"));
    let mut row = |label, count: Count, meaning: &str| {
        let [a, b] = [&tcp.a_to_b, &tcp.b_to_a].map(|way| HumanCount(count(way)).to_string());
        page.row(label, format!("{a:>14} {b:>14}   {meaning}").trim_end());
    };
    let share = format!("{} of all packets", percent(tcp.pure_ack_share));
    for ((label, count), meaning) in ALWAYS.into_iter().zip(["", "", &share]) {
        row(label, count, meaning);
    }
    for (label, count, meaning) in EVENTS {
        if count(&tcp.a_to_b) + count(&tcp.b_to_a) > 0 {
            row(label, count, meaning);
        }
    }

    match tcp.handshake_ns.zip(tcp.handshake_share) {
        Some((time, share)) => {
            page.line(
                "handshake",
                format_args!("{}, {} of the call", nanoseconds(time), percent(share)),
            );
        }
        None => page.line("handshake", "not completed in the capture"),
    }
    for (end, way) in [("A", &tcp.a_to_b), ("B", &tcp.b_to_a)] {
        if way.zero_window_ns > 0 {
            let time = nanoseconds(way.zero_window_ns);
            page.line(
                "stalled",
                format_args!("for {time}, because the program at {end} read too slowly"),
            );
        }
    }
    if tcp.above_mtu > 0 {
        let largest = bytes(tcp.largest_packet as f64);
        let text = format!(
            "{} of up to {largest}, against an MTU of {}. This is offload: they were captured \
             before the network card split them, or after it merged them, and the wire carried \
             more and smaller packets. To see those, capture after \
             `ethtool -K INTERFACE tso off gso off gro off`.",
            many(tcp.above_mtu, "segment"),
            tcp.mtu
        );
        page.line("above the MTU", text);
    }
}

//! A TCP connection, for a person.

use fanwire_capture::{DirectionStats, TcpConnection};

use super::phrases::period;
use crate::common::text::{Page, bytes, grouped, nanoseconds, percent, quantity};

type Count = fn(&DirectionStats) -> u64;

const ALWAYS: [(&str, Count); 3] = [
    ("packets", |stats| stats.packets),
    ("payload bytes", |stats| stats.payload_bytes),
    ("pure ACKs", |stats| stats.pure_acks),
];

/// The events that are shown if they happened, each with what it means.
const EVENTS: [(&str, Count, &str); 11] = [
    ("retransmissions", |stats| stats.retransmissions, "repeat bytes that were already captured"),
    ("holes", |stats| stats.holes, "jumps in the sequence numbers"),
    ("out of order", |stats| stats.out_of_order, "came late into a hole: resent, or overtaken"),
    ("behind a hole", |stats| stats.behind_hole, "came early and waited (Linux's TCPOFOQueue)"),
    (
        "uncaptured bytes",
        |stats| stats.uncaptured_bytes,
        "acknowledged, so only the capture lost them",
    ),
    ("zero windows", |stats| stats.zero_windows, "this end had no room to receive"),
    ("probes", |stats| stats.probes, "keep-alives, and tests of a zero window"),
    ("CE marks", |stats| stats.ce, "a router on the way was congested"),
    ("ECE flags", |stats| stats.ece, "tell the other end of congestion"),
    ("CWR flags", |stats| stats.cwr, "this end slowed down for congestion"),
    ("resets", |stats| stats.resets, "refuse or abort the connection"),
];

pub fn connection(page: &mut Page, tcp: &TcpConnection) {
    let when = period(tcp.start_ns, tcp.duration_ns);
    page.heading(format_args!("TCP {} (A) to {} (B), {when}", tcp.a, tcp.b));
    page.line("", format_args!("{:>14} {:>14}", "from A", "from B"));
    let mut row = |label, count: Count, meaning: &str| {
        let [a, b] = [&tcp.a_to_b, &tcp.b_to_a].map(|stats| grouped(count(stats)));
        page.line(label, format!("{a:>14} {b:>14}   {meaning}").trim_end());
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
            page.wrapped(
                "handshake",
                format_args!("{}, {} of the call", nanoseconds(time), percent(share)),
            );
        }
        None => page.wrapped("handshake", "not completed in the capture"),
    }
    for (end, stats) in [("A", &tcp.a_to_b), ("B", &tcp.b_to_a)] {
        if stats.zero_window_ns > 0 {
            let time = nanoseconds(stats.zero_window_ns);
            page.wrapped(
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
            quantity(tcp.above_mtu, "segment"),
            tcp.mtu
        );
        page.wrapped("above the MTU", text);
    }
}

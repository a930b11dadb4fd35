//! One direction of a connection.

use serde::Serialize;

use crate::flow::sequence::SequenceTracker;
use crate::net::TcpSegment;

/// Sequence numbers are widened to 64 bits around this, so that they neither wrap nor go below 0.
const MIDDLE: u64 = 1 << 62;

/// What one end of a connection sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct DirectionStats {
    pub packets: u64,
    /// The payload, including what was sent again.
    pub payload_bytes: u64,
    /// Segments with no payload, with ACK and without SYN, FIN or RST.
    pub pure_acks: u64,
    /// Segments that repeat something that the capture already holds.
    pub retransmissions: u64,
    /// Segments that came after a later segment, and are new to the capture.
    pub out_of_order: u64,
    /// Jumps in the sequence numbers.
    pub holes: u64,
    /// Segments that came while an earlier segment was missing. Linux counts these as
    /// `TCPOFOQueue`.
    pub behind_hole: u64,
    /// Bytes that the other end acknowledged, and the capture does not hold.
    pub uncaptured_bytes: u64,
    /// Keep-alives and probes of a closed window.
    pub probes: u64,
    /// Segments that say this end has no room to receive.
    pub zero_windows: u64,
    /// How long this end had no room.
    pub zero_window_ns: u64,
    /// Packets that a router marked as having met congestion.
    pub ce: u64,
    /// Segments, after the handshake, that echo such a mark.
    pub ece: u64,
    /// Segments, after the handshake, that say this end has slowed down.
    pub cwr: u64,
    pub above_mtu: u64,
    /// The longest IP packet.
    pub largest_packet: u64,
    pub resets: u64,
}

#[derive(Debug, Default)]
pub(super) struct HalfConnection {
    pub counts: DirectionStats,
    /// The sequence number of this end's SYN.
    pub initial: Option<u32>,
    pub has_finished: bool,
    sequence: SequenceTracker,
    /// When this end last announced a zero window, as long as the window stays closed.
    closed_at: Option<u64>,
}

impl HalfConnection {
    #[inline]
    pub fn on_segment(&mut self, segment: &TcpSegment<'_>, peer: &mut Self, mtu: usize) {
        let counts = &mut self.counts;
        counts.packets += 1;
        counts.payload_bytes += segment.payload_len as u64;
        counts.largest_packet = counts.largest_packet.max(segment.packet_len as u64);
        counts.above_mtu += u64::from(segment.packet_len > mtu);
        counts.ce += u64::from(segment.marked);
        if segment.has_any(TcpSegment::RST) {
            // The sequence numbers and the window of a reset mean nothing.
            counts.resets += 1;
            return;
        }
        if segment.has_any(TcpSegment::SYN) {
            self.initial = Some(segment.seq);
        } else {
            // On a SYN these two flags only offer ECN.
            counts.ece += u64::from(segment.has_any(TcpSegment::ECE));
            counts.cwr += u64::from(segment.has_any(TcpSegment::CWR));
        }
        self.has_finished |= segment.has_any(TcpSegment::FIN);
        if !segment.has_any(TcpSegment::SYN | TcpSegment::FIN) {
            counts.pure_acks +=
                u64::from(segment.payload_len == 0 && segment.has_any(TcpSegment::ACK));
            self.track_window(segment);
        }
        self.track_sequence(segment, peer.closed_at.is_some());
        if segment.has_any(TcpSegment::ACK) {
            peer.on_acknowledged(segment);
        }
    }

    fn track_window(&mut self, segment: &TcpSegment<'_>) {
        if let Some(since) = self.closed_at.take() {
            let closed = segment.time.saturating_sub(since);
            self.counts.zero_window_ns = self.counts.zero_window_ns.saturating_add(closed);
        }
        if segment.window == 0 {
            self.counts.zero_windows += 1;
            self.closed_at = Some(segment.time);
        }
    }

    /// Finds where the segment falls among the earlier segments.
    #[inline]
    fn track_sequence(&mut self, segment: &TcpSegment<'_>, is_peer_closed: bool) {
        let next = self.sequence.span().map(|span| span.end);
        let start = self.widen(segment.seq);
        let controls = (segment.flags & (TcpSegment::SYN | TcpSegment::FIN)).count_ones();
        let len = segment.payload_len as u64 + u64::from(controls);

        let is_keep_alive = len <= 1 && next == Some(start + 1);
        let is_window_probe = len == 1 && next == Some(start) && is_peer_closed;
        if controls == 0 && (is_keep_alive || is_window_probe) {
            self.counts.probes += 1;
            return;
        }
        let arrival = self.sequence.add(segment.time, start..start + len, |_| {});
        if arrival.fresh() < len {
            self.counts.retransmissions += 1;
        } else if arrival.late > 0 {
            self.counts.out_of_order += 1;
        }
        if arrival.fresh() > 0 && self.sequence.has_holes() {
            let is_waiting = self.sequence.holes().next().is_some_and(|hole| hole.start < start);
            self.counts.behind_hole += u64::from(is_waiting);
        }
        self.counts.holes = self.sequence.gaps().runs;
    }

    /// Bytes that the other end acknowledges reached it, so a hole among them is only in the
    /// capture.
    #[inline]
    fn on_acknowledged(&mut self, by: &TcpSegment<'_>) {
        if self.sequence.has_holes() {
            let below = self.widen(by.ack);
            self.counts.uncaptured_bytes += self.sequence.fill(by.time, 0..below, |_| {});
        }
    }

    /// The 64-bit number nearest to the newest that ends in these 32 bits.
    fn widen(&self, number: u32) -> u64 {
        let newest = self.sequence.span().map_or(MIDDLE, |span| span.end);
        newest.wrapping_add_signed((number.wrapping_sub(newest as u32) as i32).into())
    }
}

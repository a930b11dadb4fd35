//! Analyses what each TCP connection cost. It takes segments from [`crate::net`], and counts with
//! [`crate::flow`].

mod half_connection;

use std::net::{IpAddr, SocketAddr};

use foldhash::HashMap;
use serde::Serialize;

use crate::Options;
use crate::flow::activity::Period;
use crate::flow::timeline::{Direction, Timeline};
use crate::net::TcpSegment;
pub use half_connection::DirectionStats;
use half_connection::HalfConnection;

pub(crate) const ETHERNET_MTU: usize = 1500;
const LOOPBACK_MTU: usize = 65_536;

/// One connection. End `a` sent its first captured packet, and the totals cover both directions.
#[derive(Clone, Debug, Serialize)]
pub struct TcpConnection {
    pub a: SocketAddr,
    pub b: SocketAddr,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub packets: u64,
    pub payload_bytes: u64,
    pub pure_acks: u64,
    /// The pure ACKs' share of all packets, from 0 to 1.
    pub pure_ack_share: f64,
    /// From the first SYN to the acknowledgement that completes the handshake.
    pub handshake_ns: Option<u64>,
    /// The handshake's share of the connection's duration, from 0 to 1.
    pub handshake_share: Option<f64>,
    pub retransmissions: u64,
    pub out_of_order: u64,
    pub holes: u64,
    pub behind_hole: u64,
    pub uncaptured_bytes: u64,
    pub probes: u64,
    pub zero_windows: u64,
    pub zero_window_ns: u64,
    /// The sum of `ce`, `ece` and `cwr`.
    pub congestion_flags: u64,
    pub resets: u64,
    pub above_mtu: u64,
    pub largest_packet: u64,
    /// The MTU as given, or else as the handshake implies, or else the usual 1500.
    pub mtu: usize,
    pub a_to_b: DirectionStats,
    pub b_to_a: DirectionStats,
    #[serde(skip)]
    pub timeline: Timeline,
}

#[derive(Debug)]
struct ConnectionTracker {
    a: SocketAddr,
    b: SocketAddr,
    halves: [HalfConnection; 2],
    period: Period,
    /// Who sent the first SYN, and when.
    opening: Option<(Direction, u64)>,
    handshake: Option<u64>,
    /// The lesser of what the two SYNs imply.
    agreed_mtu: Option<usize>,
    timeline: Timeline,
}

impl ConnectionTracker {
    fn new(first: &TcpSegment<'_>, options: &Options) -> Self {
        Self {
            a: first.source,
            b: first.destination,
            halves: Default::default(),
            period: Period::default(),
            opening: None,
            handshake: None,
            agreed_mtu: None,
            timeline: Timeline::new(options.intervals),
        }
    }

    fn direction(&self, segment: &TcpSegment<'_>) -> Direction {
        if segment.source == self.a { Direction::Forward } else { Direction::Reverse }
    }

    /// Whether the segment opens another connection between the same ports.
    fn is_replaced_by(&self, segment: &TcpSegment<'_>) -> bool {
        if segment.flags & (TcpSegment::SYN | TcpSegment::ACK) != TcpSegment::SYN {
            return false;
        }
        let half = &self.halves[self.direction(segment) as usize];
        half.has_finished || (half.counts.packets > 0 && half.initial != Some(segment.seq))
    }

    fn mtu(&self, options: &Options) -> usize {
        let usual = || if self.a.ip().is_loopback() { LOOPBACK_MTU } else { ETHERNET_MTU };
        options.mtu.or(self.agreed_mtu).unwrap_or_else(usual)
    }

    #[inline]
    fn add(&mut self, segment: &TcpSegment<'_>, options: &Options) {
        let direction = self.direction(segment);
        self.period.include(segment.time);
        self.timeline.add(segment.time, direction);
        if self.handshake.is_none() {
            self.track_handshake(segment, direction);
        }
        let mtu = self.mtu(options);
        let [a, b] = &mut self.halves;
        match direction {
            Direction::Forward => a.on_segment(segment, b, mtu),
            Direction::Reverse => b.on_segment(segment, a, mtu),
        }
    }

    fn track_handshake(&mut self, segment: &TcpSegment<'_>, direction: Direction) {
        if segment.has_any(TcpSegment::SYN) {
            if !segment.has_any(TcpSegment::ACK) {
                self.opening.get_or_insert((direction, segment.time));
            }
            let bare_headers = if self.a.is_ipv4() { 40 } else { 60 };
            let mtu = segment.max_segment_size().map(|size| usize::from(size) + bare_headers);
            self.agreed_mtu = self.agreed_mtu.into_iter().chain(mtu).min();
        } else if let Some((opener, time)) = self.opening
            && opener == direction
            && segment.flags & (TcpSegment::ACK | TcpSegment::RST) == TcpSegment::ACK
        {
            self.handshake = Some(segment.time.saturating_sub(time));
        }
    }

    fn finish(self, origin: u64, options: &Options) -> TcpConnection {
        let [a_to_b, b_to_a] = self.halves.each_ref().map(|half| half.counts);
        let both = |count: fn(DirectionStats) -> u64| count(a_to_b).saturating_add(count(b_to_a));
        let (packets, pure_acks) =
            (both(|direction| direction.packets), both(|direction| direction.pure_acks));
        let duration_ns = self.period.duration();
        TcpConnection {
            a: self.a,
            b: self.b,
            start_ns: self.period.start(origin),
            duration_ns,
            packets,
            payload_bytes: both(|direction| direction.payload_bytes),
            pure_acks,
            pure_ack_share: pure_acks as f64 / packets as f64,
            handshake_ns: self.handshake,
            handshake_share: self.handshake.map(|time| time as f64 / duration_ns.max(1) as f64),
            retransmissions: both(|direction| direction.retransmissions),
            out_of_order: both(|direction| direction.out_of_order),
            holes: both(|direction| direction.holes),
            behind_hole: both(|direction| direction.behind_hole),
            uncaptured_bytes: both(|direction| direction.uncaptured_bytes),
            probes: both(|direction| direction.probes),
            zero_windows: both(|direction| direction.zero_windows),
            zero_window_ns: both(|direction| direction.zero_window_ns),
            congestion_flags: both(|direction| direction.ce + direction.ece + direction.cwr),
            resets: both(|direction| direction.resets),
            above_mtu: both(|direction| direction.above_mtu),
            largest_packet: a_to_b.largest_packet.max(b_to_a.largest_packet),
            mtu: self.mtu(options),
            a_to_b,
            b_to_a,
            timeline: self.timeline,
        }
    }
}

/// The two ends in a fixed order, as plain numbers, which hash faster than addresses.
type ConnectionKey = [(u128, u16); 2];

fn key(segment: &TcpSegment<'_>) -> ConnectionKey {
    let [from, to] = [segment.source, segment.destination].map(|end| match end.ip() {
        IpAddr::V4(ip) => (ip.to_ipv6_mapped().to_bits(), end.port()),
        IpAddr::V6(ip) => (ip.to_bits(), end.port()),
    });
    [from.min(to), from.max(to)]
}

#[derive(Debug, Default)]
pub(crate) struct Connections {
    /// The connections, in order of their first packets.
    trackers: Vec<ConnectionTracker>,
    newest: HashMap<ConnectionKey, usize>,
}

impl Connections {
    #[inline]
    pub fn add(&mut self, segment: &TcpSegment<'_>, options: &Options) {
        let unused = self.trackers.len();
        let index = self.newest.entry(key(segment)).or_insert(unused);
        if self.trackers.get(*index).is_none_or(|old| old.is_replaced_by(segment)) {
            *index = unused;
            self.trackers.push(ConnectionTracker::new(segment, options));
        }
        self.trackers[*index].add(segment, options);
    }

    pub fn finish(self, origin: u64, options: &Options) -> Vec<TcpConnection> {
        drop(self.newest);
        self.trackers.into_iter().map(|tracker| tracker.finish(origin, options)).collect()
    }
}

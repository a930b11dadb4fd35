//! The state that every part of a node shares, and the means of sending a control packet.

use std::net::SocketAddr;

use super::amplification::AmplificationLimit;
use super::io::{Route, TransportIo};
use crate::base::config::Config;
use crate::base::limits::BASE_PACKET;
use crate::telemetry::Telemetry;
use crate::wire::{Header, Packet};

#[derive(Debug)]
pub(crate) struct NodeContext {
    /// The header of every packet that this node sends.
    pub header: Header,
    pub telemetry: Telemetry,
    pub amplification: AmplificationLimit,
    /// The buffer in which control packets are encoded.
    scratch: Vec<u8>,
}

impl NodeContext {
    pub fn new(config: &Config, header: Header, secret: u64) -> Self {
        Self {
            header,
            telemetry: Telemetry::new(config.max_delay),
            amplification: AmplificationLimit::new(secret),
            scratch: Vec::with_capacity(config.datagram),
        }
    }

    #[inline]
    pub fn tx<'a>(&'a mut self, io: &'a mut dyn TransportIo) -> TxContext<'a> {
        let Self { header, telemetry, amplification, scratch } = self;
        TxContext { io, header: *header, scratch, telemetry, amplification }
    }
}

/// The transport, with what is needed to send a control packet on it.
pub(crate) struct TxContext<'a> {
    pub io: &'a mut dyn TransportIo,
    pub header: Header,
    pub scratch: &'a mut Vec<u8>,
    pub telemetry: &'a mut Telemetry,
    pub amplification: &'a mut AmplificationLimit,
}

impl TxContext<'_> {
    /// Control packets are all repeated by timers, so a packet that meets a full socket is dropped.
    pub fn send(&mut self, route: Route, packet: &Packet<'_>) {
        self.try_send(route, packet);
    }

    /// Returns whether the transport took the packet.
    pub fn try_send(&mut self, route: Route, packet: &Packet<'_>) -> bool {
        self.encode(packet);
        self.transmit(route, packet)
    }

    /// For a packet that neither answers another nor belongs to a session, and so may go to an
    /// address that a forger has named.
    pub fn send_unasked(&mut self, route: Route, packet: &Packet<'_>) {
        self.encode(packet);
        if !matches!(route, Route::Unicast(to) if !self.can_send(to, self.scratch.len())) {
            self.transmit(route, packet);
        }
    }

    /// Returns whether the address may be sent this many bytes. If not, its validation begins.
    pub fn can_send(&mut self, to: SocketAddr, bytes: usize) -> bool {
        let is_allowed = self.amplification.spend(to, bytes);
        if !is_allowed && let Some(query) = self.amplification.begin_validation(to) {
            self.send(Route::Unicast(to), &Packet::Query(query));
        }
        is_allowed
    }

    /// As `send`, for a packet that may be too large for its path, and that nobody asks for again.
    pub fn send_checking_mtu(&mut self, route: Route, packet: &Packet<'_>) {
        self.send(route, packet);
        if let (Route::Unicast(to), true) = (route, self.scratch.len() > BASE_PACKET) {
            self.telemetry.mtu_checks.routine(to);
        }
    }

    /// As `try_send`, with zeros up to `size`.
    pub fn send_padded(&mut self, route: Route, packet: &Packet<'_>, size: usize) -> bool {
        self.encode(packet);
        self.scratch.resize(size.max(self.scratch.len()), 0);
        self.transmit(route, packet)
    }

    #[inline]
    fn encode(&mut self, packet: &Packet<'_>) {
        self.scratch.clear();
        packet.encode(self.header, self.scratch);
    }

    #[inline]
    fn transmit(&mut self, route: Route, packet: &Packet<'_>) -> bool {
        let sent = self.io.send(route, &[self.scratch]) as u64;
        if packet.is_discovery() {
            self.telemetry.counters.discovery_packets_sent += sent;
        } else {
            self.telemetry.counters.control_packets_sent += sent;
        }
        sent > 0
    }
}

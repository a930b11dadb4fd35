//! Puts the layer for two networks around a node.

use std::net::SocketAddr;

use super::Node;
use crate::base::ids::NodeId;
use crate::base::network::Network;
use crate::base::time::Time;
use crate::delivery::Sink;
use crate::pipeline::redundancy::Arrival;
use crate::transport::{PacketSource, TransportIo, Via};
use crate::wire::{Packet, is_segment};

impl Node {
    /// Where other nodes reach this one on its second network.
    pub fn redundant_address(&self) -> Option<SocketAddr> {
        self.discovery.redundant_address()
    }

    /// As [`Node::handle_datagram`], for UDP at a node that may be on two networks.
    #[inline]
    pub fn handle_copy(
        &mut self,
        now: Time,
        network: Network,
        from: SocketAddr,
        via: Via,
        datagram: &[u8],
        sink: &mut dyn Sink,
    ) {
        if is_segment(datagram) && self.take_segment(now, (network, from, via), datagram, sink) {
            return;
        }
        // What comes through loopback comes once.
        let Some(paths) = self.paths.as_mut().filter(|_| !from.ip().is_loopback()) else {
            return self.handle_datagram(now, from, via, datagram, sink);
        };
        match paths.on_arrival(network, via, datagram, &mut self.telemetry) {
            Arrival::First => {
                self.handle_datagram(now, from, via, datagram, sink);
                self.paths.iter_mut().for_each(|paths| paths.end_arrival());
            }
            Arrival::Second(Some(progress)) => {
                let now = self.wake(now);
                self.inbound.on_line_progress(now, progress);
            }
            Arrival::Second(None) => {}
        }
    }

    /// For a packet of this domain that has verified. Returns the sender as the machines know it.
    #[inline(never)]
    pub(super) fn on_first_copy(
        &mut self,
        now: Time,
        from: PacketSource,
        source: NodeId,
        packet: &Packet<'_>,
    ) -> PacketSource {
        let Some(paths) = &mut self.paths else { return from };
        let (address, progress) = paths.on_verified(now, from, source, packet, &mut self.telemetry);
        progress.into_iter().for_each(|progress| self.inbound.on_line_progress(now, progress));
        self.clock.expect_by(now, paths.deadline(now));
        PacketSource { address, ..from }
    }

    #[inline(never)]
    pub(super) fn run_on_both(
        &mut self,
        real: Time,
        io: &mut dyn TransportIo,
        sink: &mut dyn Sink,
    ) -> bool {
        let now = self.wake(real);
        self.with_doubling(now, io, |node, io| node.run(real, io, sink))
    }

    /// The layer is out of the node during `call`, which so goes on as with one network.
    pub(super) fn with_doubling<T>(
        &mut self,
        now: Time,
        io: &mut dyn TransportIo,
        call: impl FnOnce(&mut Self, &mut dyn TransportIo) -> T,
    ) -> T {
        let Some(mut paths) = self.paths.take() else { return call(self, io) };
        let result = call(self, &mut paths.doubling(now, io));
        paths.run_timers(now, &mut self.telemetry);
        self.clock.expect_by(now, paths.deadline(now));
        self.paths = Some(paths);
        result
    }
}

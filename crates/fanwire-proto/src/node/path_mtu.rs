//! Puts the layer for narrow paths around a node: outside the seal, and inside the doubling for two
//! networks.

use std::net::SocketAddr;

use super::Node;
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::network::Network;
use crate::base::time::Time;
use crate::delivery::Sink;
use crate::pipeline::path_mtu::{PathMtu, Reassembler, Segmenter};
use crate::transport::{PacketSource, Route, TransportIo, TxContext, Via};
use crate::wire::{Header, MtuAck, MtuProbe, Packet, is_segment};

#[derive(Debug)]
pub(super) struct MtuLayer {
    discovery: PathMtu,
    segmenter: Segmenter,
    reassembler: Reassembler,
}

impl MtuLayer {
    pub fn new(config: &Config, header: Header, secret: u64) -> Box<Self> {
        Box::new(Self {
            discovery: PathMtu::new(config, secret),
            segmenter: Segmenter::new(header, secret),
            reassembler: Reassembler::default(),
        })
    }
}

impl Node {
    /// False while the layer is out of the node, and while every path is in order.
    #[inline]
    pub(super) fn needs_mtu_layer(&self) -> bool {
        self.mtu.as_ref().is_some_and(|mtu| !mtu.discovery.is_idle(&self.telemetry.mtu_checks))
    }

    #[inline(never)]
    pub(super) fn run_with_mtu_layer(
        &mut self,
        real: Time,
        io: &mut dyn TransportIo,
        sink: &mut dyn Sink,
    ) -> bool {
        let Some(mut mtu) = self.mtu.take() else { return self.run(real, io, sink) };
        let (now, MtuLayer { discovery, segmenter, .. }) = (self.wake(real), &mut *mtu);
        // Probes go round the segmenter, as their size is the point of them.
        let mut send_probes = |io: &mut dyn TransportIo| {
            let (header, scratch, telemetry) =
                (self.header, &mut self.scratch, &mut self.telemetry);
            let tx = &mut TxContext {
                io,
                header,
                scratch,
                telemetry,
                amplification: &mut self.amplification,
            };
            discovery.send_probes(now, tx);
        };
        match &mut self.seal {
            Some(seal) => send_probes(&mut seal.around(real, io)),
            None => send_probes(io),
        }
        if discovery.take_resize(now) {
            self.outbound.resize_packets(discovery);
        }
        let more = self.run(real, &mut segmenter.around(now, discovery, io), sink);
        self.clock.expect_by(now, discovery.deadline());
        self.mtu = Some(mtu);
        more
    }

    /// Returns false if the datagram is no segment of this domain, and is to be rejected as usual.
    #[cold]
    pub(super) fn take_segment(
        &mut self,
        now: Time,
        (network, from, via): (Network, SocketAddr, Via),
        datagram: &[u8],
        sink: &mut dyn Sink,
    ) -> bool {
        let Ok((header, Packet::Segment(segment))) = Packet::decode(datagram) else { return false };
        let Some(mtu) = self.mtu.as_mut().filter(|_| header.domain == self.header.domain) else {
            return false;
        };
        let Some(whole) = mtu.reassembler.add((network, from, via), &segment) else { return true };
        if is_segment(&whole) {
            self.telemetry.counters.datagrams_rejected += 1;
        } else {
            self.handle_copy(now, network, from, via, &whole, sink);
        }
        if let Some(mtu) = &mut self.mtu {
            mtu.reassembler.recycle(whole);
        }
        true
    }

    #[cold]
    pub(super) fn on_mtu_probe(&mut self, from: PacketSource, node: NodeId, probe: MtuProbe) {
        let to = match from.via {
            Via::Unicast => Some(from.address),
            // Packets for a group leave from a socket that nobody reads.
            Via::Multicast if probe.member == Some(self.header.source) => {
                let publisher = self.inbound.address_of(node);
                publisher.filter(|&address| self.amplification.spend(address, MtuAck::LEN))
            }
            _ => None,
        };
        if let Some(to) = to {
            self.outbound.reply(Route::Unicast(to), Packet::MtuAck(MtuAck { token: probe.token }));
        }
    }

    #[cold]
    pub(super) fn on_mtu_ack(&mut self, now: Time, node: NodeId, ack: MtuAck) {
        if let Some(mtu) = &mut self.mtu {
            mtu.discovery.on_ack(now, node, ack, &mut self.telemetry);
        }
    }
}

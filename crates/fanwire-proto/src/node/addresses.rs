//! Follows this node and its peers to new addresses.

use std::net::{IpAddr, SocketAddr};

use super::Node;
use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::discovery::migration::Move;
use crate::transport::{PacketSource, TransportIo, TxContext, Via};
use crate::wire::Packet;

impl Node {
    /// This node's addresses on its networks have changed. One that it lacks is unspecified.
    pub fn set_interface(&mut self, now: Time, interface: IpAddr, redundant: Option<IpAddr>) {
        let now = self.wake(now);
        self.discovery.set_interface(now, interface, redundant);
        self.outbound.set_interface(now, interface);
        self.inbound.set_interface(interface);
        self.dirty = true;
    }

    /// Looks at where a control packet of this domain came from. `size` is that of its datagram.
    #[inline(never)]
    pub(super) fn check_source(
        &mut self,
        now: Time,
        (node, from): (NodeId, PacketSource),
        packet: &Packet<'_>,
        size: usize,
    ) {
        let observed = match (packet, from.via) {
            (Packet::Beacon(beacon), _) if beacon.leaving => return,
            (Packet::Beacon(beacon), _) => from.own_socket(beacon),
            (_, Via::Unicast) => from.address,
            _ => return,
        };
        let Some(peer) = self.discovery.peer(node) else { return };
        let proven = [self.outbound.address_of(node), self.inbound.address_of(node)];
        let in_use = proven.into_iter().flatten().chain([peer.address]);
        // Multicast does not show the port that a translator gives to unicast, so the port in a
        // beacon is tried only once the one in use has stopped answering.
        let hides_port = |old: SocketAddr| {
            from.via == Via::Multicast
                && old.ip() == observed.ip()
                && !self.inbound.awaits_answer(node)
        };
        let mut outdated =
            in_use.filter(|&old| peer.may_have_left(old, observed) && !hides_port(old));
        let Some(first) = outdated.next() else { return };
        self.amplification.credit(observed, size);
        proven.into_iter().flatten().for_each(|address| self.amplification.trust(address));
        // An idle peer with two addresses is left alone while nothing waits for it.
        let is_idle = packet.is_discovery()
            && !self.outbound.unreachable.stalled.may_contain(node)
            && !self.inbound.awaits_answer(node);
        for old in [first].into_iter().chain(outdated) {
            let suspected = Move { node, from: old, to: observed };
            if !(is_idle && self.validator.is_alias(&suspected)) {
                self.validator.suspect(now, suspected);
            }
        }
    }

    #[cold]
    pub(super) fn validate_paths(&mut self, now: Time, io: &mut dyn TransportIo) {
        let (header, scratch, telemetry) = (self.header, &mut self.scratch, &mut self.telemetry);
        let tx = &mut TxContext {
            io,
            header,
            scratch,
            telemetry,
            amplification: &mut self.amplification,
        };
        for moved in self.validator.run(now, tx) {
            tx.amplification.trust(moved.to);
            tx.telemetry.counters.peers_moved += 1;
            self.discovery.follow(moved);
            self.outbound.follow(now, moved, tx.telemetry);
            self.inbound.follow(moved);
        }
    }

    /// Where other nodes are to reach this one.
    pub fn address(&self) -> SocketAddr {
        self.discovery.address()
    }
}

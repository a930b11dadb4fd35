//! Notices that a peer may have a new address, and moves its sessions there once that is proven
//! (wire format, "Migration").

use std::net::SocketAddr;

use crate::base::config::Config;
use crate::base::time::Time;
use crate::discovery::{Move, PathValidator, PeerTable};
use crate::pipeline::ReceivedPacket;
use crate::session::publisher::Outbound;
use crate::session::subscriber::Inbound;
use crate::transport::{AmplificationLimit, TxContext, Via};
use crate::wire::Packet;

#[derive(Debug)]
pub(super) struct AddressTracker {
    pub validator: PathValidator,
}

impl AddressTracker {
    pub fn new(config: &Config, secret: u64) -> Self {
        Self { validator: PathValidator::new(secret, config.beacon_interval()) }
    }

    /// Compares a control packet's source with the addresses in use for its sender. Data packets
    /// are of no use for this, as they may come through a third node.
    pub fn check_source(
        &mut self,
        now: Time,
        &ReceivedPacket { from, header, packet, size, .. }: &ReceivedPacket<'_>,
        peers: &PeerTable,
        (outbound, inbound): (&Outbound, &Inbound),
        amplification: &mut AmplificationLimit,
    ) {
        let node = header.source;
        let observed = match (packet, from.via) {
            (Packet::Beacon(beacon), _) if beacon.leaving => return,
            (Packet::Beacon(beacon), _) => from.own_socket(beacon),
            (_, Via::Unicast) => from.address,
            _ => return,
        };
        let Some(peer) = peers.get(node) else { return };
        let validated = [outbound.subscribers.address_of(node), inbound.address_of(node)];
        let in_use = validated.into_iter().flatten().chain([peer.address]);
        // Multicast does not show the port that a translator gives to unicast, so the port in a
        // beacon is tried only once the port in use has stopped answering.
        let hides_port = |old: SocketAddr| {
            from.via == Via::Multicast && old.ip() == observed.ip() && !inbound.awaits_answer(node)
        };
        let outdated = in_use.filter(|&old| peer.may_have_left(old, observed) && !hides_port(old));
        let mut outdated = outdated.peekable();
        if outdated.peek().is_none() {
            return;
        }
        // A beacon has been credited already.
        if !matches!(packet, Packet::Beacon(_)) {
            amplification.credit(observed, size);
        }
        validated.into_iter().flatten().for_each(|address| amplification.trust(address));
        // An idle peer with two addresses is left alone while nothing waits for it.
        let is_idle = packet.is_discovery()
            && !outbound.unreachable.stalled.may_contain(node)
            && !inbound.awaits_answer(node);
        for old in outdated {
            let suspected = Move { node, from: old, to: observed };
            if !(is_idle && self.validator.is_alias(&suspected)) {
                self.validator.suspect(now, suspected);
            }
        }
    }

    /// Sends the path challenges that are due, and follows the peers whose moves are now proven.
    #[cold]
    pub fn follow_moves(
        &mut self,
        now: Time,
        peers: &mut PeerTable,
        (outbound, inbound): (&mut Outbound, &mut Inbound),
        tx: &mut TxContext<'_>,
    ) {
        for moved in self.validator.run(now, tx) {
            tx.amplification.trust(moved.to);
            tx.telemetry.counters.peers_moved += 1;
            peers.follow(moved);
            outbound.on_address_change(now, moved, tx.telemetry);
            inbound.on_peer_moved(moved);
        }
    }
}

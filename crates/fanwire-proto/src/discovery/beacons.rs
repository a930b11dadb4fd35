//! The beacons that a node sends, to the group and by unicast (wire format, "Discovery").

use std::net::SocketAddr;
use std::time::Duration;

use super::{Discovery, Peer};
use crate::base::time::Time;
use crate::telemetry::Notice;
use crate::transport::{Route, TxContext};
use crate::wire::{Beacon, Packet};

/// One beacon by unicast.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub to: SocketAddr,
    pub solicit: bool,
    /// The other node's multicast is not heard here.
    pub direct: bool,
    /// Multicast does not pass both ways, so the two may know different nodes.
    pub compares: bool,
}

impl Call {
    pub fn to(peer: &Peer, solicit: bool, now: Time, interval: Duration) -> Self {
        let direct = !peer.is_heard(now, interval);
        Self { to: peer.address, solicit, direct, compares: direct || peer.wants_direct(now) }
    }
}

impl Discovery {
    fn beacon(&self, solicit: bool) -> Beacon<'_> {
        Beacon {
            solicit,
            publishes: self.record.publishes,
            subscribes: self.record.subscribes,
            leaving: false,
            direct: false,
            advertised: self.config.advertise.is_some(),
            address: self.address(),
            port: self.config.port,
            transport: self.config.transport,
            peer_list: 0,
            version: self.record.version,
            stalled: self.unreachable.stalled,
            rechecks: self.unreachable.rechecks,
            key_id: self.config.key_id(),
            pid: self.config.pid,
            name: &self.config.name,
            redundant: self.redundant_address(),
        }
    }

    #[inline]
    pub fn send(&mut self, now: Time, tx: &mut TxContext<'_>) {
        self.bootstrap.note_time(now);
        if now >= self.beacon.due() && self.beacon.fire(now, self.interval()) {
            self.announce(now, tx);
        }
        if now >= self.seed_candidates.deadline() {
            let (interval, peers, calls) = (self.interval(), &self.peers, &mut self.calls);
            let call = |to| calls.push(Call { to, solicit: true, direct: true, compares: true });
            self.seed_candidates.call_absent(now, interval, peers, call);
            for seed in self.seed_candidates.seeds() {
                tx.amplification.trust(seed);
                self.search.on_call(now);
            }
        }
        if self.register.as_ref().is_some_and(|register| now >= register.deadline()) {
            self.call_registered(now, tx);
        }
        if !self.calls.is_empty() {
            self.make_calls(tx);
        }
        self.peer_list.send(tx);
    }

    #[cold]
    fn call_registered(&mut self, now: Time, tx: &mut TxContext<'_>) {
        let interval = self.interval();
        let Some(register) = &mut self.register else { return };
        for to in register.calls(now, interval, &self.peers) {
            tx.amplification.trust(to);
            self.calls.push(Call { to, solicit: true, direct: true, compares: true });
            self.search.on_call(now);
        }
        // By then a node that had crashed would be out of the register.
        for node in register.unanswered(now, self.config.node_timeout * 2 + interval * 3) {
            tx.telemetry.report(Notice::NoAnswer { node: node.id, address: node.address });
        }
    }

    fn announce(&mut self, now: Time, tx: &mut TxContext<'_>) {
        let (solicit, interval) = (self.solicits_left > 0, self.interval());
        (self.solicits_left, self.announced) = (self.solicits_left.saturating_sub(1), now);
        if solicit {
            self.search.on_step(now);
        }
        if self.register.is_none() {
            tx.send(Route::Beacon, &Packet::Beacon(self.beacon(solicit)));
        }
        for peer in self.peers.values_mut().filter(|peer| peer.id != self.id) {
            // A session in one direction keeps a peer alive, but only its beacons start the other.
            let lacks_beacons = peer.proven
                && !peer.closed
                && !peer.is_heard(now, interval)
                && !peer.is_in_touch(now, interval);
            if std::mem::take(&mut peer.differs) || peer.wants_direct(now) || lacks_beacons {
                self.calls.push(Call::to(peer, solicit || lacks_beacons, now, interval));
            }
        }
        // A node finds its own topics as it does any other's.
        if self.record.publishes && self.record.subscribes && !self.hears(now, self.id) {
            tx.amplification.trust(self.own_socket());
            self.call(Call {
                to: self.own_socket(),
                solicit: false,
                direct: false,
                compares: false,
            });
        }
    }

    fn make_calls(&mut self, tx: &mut TxContext<'_>) {
        let mut digests = [None; 2];
        while let Some(Call { to, solicit, direct, compares }) = self.calls.pop() {
            let digest = &mut digests[usize::from(to.ip().is_loopback())];
            let peer_list =
                if compares { *digest.get_or_insert_with(|| self.digest(to)) } else { 0 };
            let beacon = Beacon { direct, peer_list, ..self.beacon(solicit) };
            tx.send_unasked(Route::Unicast(to), &Packet::Beacon(beacon));
        }
    }

    /// Nobody answers a farewell, so it is said a few times.
    pub fn send_leave(&self, now: Time, tx: &mut TxContext<'_>) {
        let leaving = Packet::Beacon(Beacon { leaving: true, ..self.beacon(false) });
        let direct = self.peers().filter(|peer| peer.wants_direct(now));
        let group = self.register.is_none().then_some(Route::Beacon);
        for route in direct.map(|peer| Route::Unicast(peer.address)).chain(group) {
            (0..3).for_each(|_| tx.send_unasked(route, &leaving));
        }
    }
}

//! Puts the layer for keys around a node.

use super::Node;
use crate::base::time::Time;
use crate::delivery::Sink;
use crate::discovery::versions::OtherVersion;
use crate::pipeline::encryption::{Opened, Outsider};
use crate::transport::{PacketSource, TransportIo};

impl Node {
    /// That of the key that seals; 0 for none.
    pub fn key_id(&self) -> u32 {
        self.outsiders.key_id
    }

    /// The nodes lately heard that have another key, or none where this one has a key.
    pub fn outsiders(&self, now: Time) -> impl Iterator<Item = Outsider> {
        self.outsiders.iter(self.clock.peek(now))
    }

    #[inline(never)]
    pub(super) fn handle_sealed(
        &mut self,
        (real, now): (Time, Time),
        from: PacketSource,
        datagram: &[u8],
        sink: &mut dyn Sink,
    ) {
        let Some(seal) = &mut self.seal else { return };
        let mut plain = std::mem::take(&mut self.opened);
        let network = self.paths.as_ref().and_then(|paths| paths.network_in_hand());
        let opened = seal.open(
            (real, now),
            (from, network),
            datagram,
            &mut plain,
            &mut self.telemetry.counters,
        );
        self.dirty |= now >= seal.deadline();
        match opened {
            Opened::Packet { shows_life } => self.handle_plain(now, from, &plain, shows_life, sink),
            Opened::KeyHandshake => self.after_greeting(now, sink),
            Opened::Foreign => {
                self.telemetry.counters.datagrams_unauthentic += 1;
                self.reject(now, from, datagram);
            }
            Opened::Dropped => {}
        }
        self.opened = plain;
    }

    #[cold]
    fn after_greeting(&mut self, now: Time, sink: &mut dyn Sink) {
        self.dirty = true;
        // It is one more round trip before a subscriber can join.
        self.outbound.extend_hold(now);
        self.discovery.note_handshake(now);
        self.paths.iter_mut().for_each(|paths| paths.end_arrival());
        while let Some(mut held) = self.seal.as_mut().and_then(|seal| seal.next_released()) {
            if let Some((paths, network)) = self.paths.as_mut().zip(held.network) {
                let way = (held.from, network);
                held.from.address = paths.on_released(now, way, &held.packet, &mut self.telemetry);
            }
            self.handle_plain(now, held.from, &held.packet, true, sink);
        }
    }

    /// The last node that was lately heard to speak another wire version.
    pub fn other_version(&self, now: Time) -> Option<OtherVersion> {
        self.other_versions.latest(self.clock.peek(now))
    }

    /// Counts a datagram that cannot be read, and sees whether a key or a version explains that.
    #[cold]
    pub(super) fn reject(&mut self, now: Time, from: PacketSource, datagram: &[u8]) {
        self.telemetry.counters.datagrams_rejected += 1;
        let is_known = |node| self.seal.as_ref().is_some_and(|seal| seal.knows(node));
        if let Some(heard) = Outsider::behind(datagram, from).filter(|(o, _)| !is_known(o.id)) {
            self.outsiders.note(now, from.via, heard, &mut self.telemetry);
        } else if self.other_versions.note(
            now,
            (from, datagram),
            self.header.domain,
            &mut self.telemetry,
        ) {
            self.outsiders.hint(from.address);
        }
        self.dirty |= self.outsiders.owes_hints();
    }

    /// The layer is out of the node during the run, which so goes on as with no key.
    #[inline(never)]
    pub(super) fn run_sealed(
        &mut self,
        real: Time,
        io: &mut dyn TransportIo,
        sink: &mut dyn Sink,
    ) -> bool {
        self.outsiders.send_hints(io, &mut self.scratch, &mut self.telemetry);
        let Some(mut seal) = self.seal.take() else { return self.run(real, io, sink) };
        let now = self.wake(real);
        seal.reclaim(now, &mut self.telemetry.counters, |node| self.inbound.has_session_with(node));
        let mut sealing = seal.around(real, io);
        sealing.greet(now, &mut self.scratch, &mut self.telemetry.counters);
        let more = self.run(real, &mut sealing, sink);
        self.clock.expect_by(now, seal.deadline());
        if self.closed().is_some() {
            seal.stop(&mut self.telemetry.counters);
        }
        self.seal = Some(seal);
        more
    }

    pub(super) fn stop_sealed(&mut self, io: &mut dyn TransportIo) {
        let Some(mut seal) = self.seal.take() else { return };
        // The farewell is numbered as if it followed the last run at once.
        self.stop(&mut seal.around(self.clock.last_real(), io));
        seal.stop(&mut self.telemetry.counters);
        self.seal = Some(seal);
    }
}

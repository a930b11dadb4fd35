//! Nodes that are heard but cannot be read, as they have another key or none. Nothing here is
//! authenticated, so it serves only to explain silence (wire format, "Key hints").

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::telemetry::{Notice, Telemetry};
use crate::transport::{PacketSource, Route, TransportIo, Via};
use crate::wire::{Channel, Envelope, Header, KeyHint, Packet, Series};

const MAX_OUTSIDERS: usize = 256;
const REMEMBERED_FOR: Duration = Duration::from_secs(5);

/// A node that keeps calling by unicast is answered this often.
const HINT_INTERVAL: Duration = Duration::from_secs(1);

/// A key is reported again once it has gone unheard for this long.
const REPORTED_FOR: Duration = Duration::from_secs(60);
const MAX_REPORTED: usize = 8;

/// A node with another key, or with none where this one has a key, by its own unproven word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outsider {
    /// Its id.
    pub id: NodeId,
    /// Where it was heard from.
    pub address: SocketAddr,
    /// Its domain.
    pub domain: u32,
    /// The id of the key that it seals with, or 0 for none.
    pub key_id: u32,
}

impl Outsider {
    /// Reads a datagram that was rejected. Returns its sender, and whether that looks for an answer.
    pub(crate) fn behind(datagram: &[u8], from: PacketSource) -> Option<(Self, bool)> {
        let (header, key_id, port, calls) = if let Some(sealed) = Envelope::decode(datagram) {
            let is_own_socket =
                matches!(sealed.series, Series::Control(Channel::Beacon | Channel::Unicast));
            is_own_socket.then_some((sealed.header, sealed.key_id, None, true))?
        } else if let Some((header, hint)) = KeyHint::decode(datagram) {
            (header, hint.key_id, None, false)
        } else if let Ok((header, Packet::Beacon(beacon))) = Packet::decode(datagram) {
            (header, 0, Some(beacon.port).filter(|_| from.via == Via::Multicast), true)
        } else {
            return None;
        };
        let address = SocketAddr::new(from.address.ip(), port.unwrap_or(from.address.port()));
        let outsider = Self { id: header.source, address, domain: header.domain, key_id };
        from.via.link().is_none().then_some((outsider, calls))
    }
}

#[derive(Debug)]
struct Entry {
    outsider: Outsider,
    heard: Time,
    /// When it may be sent another hint.
    hint_due: Time,
}

#[derive(Debug)]
pub(crate) struct Outsiders {
    header: Header,
    /// This node's own.
    pub key_id: u32,
    entries: BTreeMap<NodeId, Entry>,
    sweep_due: Time,
    /// The keys that have been reported, and when each was last heard.
    reported: BTreeMap<u32, Time>,
    hints: Vec<SocketAddr>,
}

impl Outsiders {
    pub fn new(header: Header, key_id: u32) -> Self {
        let (entries, sweep_due, reported, hints) = Default::default();
        Self { header, key_id, entries, sweep_due, reported, hints }
    }

    pub fn iter(&self, now: Time) -> impl Iterator<Item = Outsider> {
        let recent = self.entries.values().filter(move |entry| now - entry.heard < REMEMBERED_FOR);
        recent.map(|entry| entry.outsider)
    }

    pub fn note(
        &mut self,
        now: Time,
        via: Via,
        (outsider, calls): (Outsider, bool),
        telemetry: &mut Telemetry,
    ) {
        if now >= self.sweep_due {
            self.sweep_due = now + HINT_INTERVAL;
            self.entries.retain(|_, entry| now - entry.heard < REMEMBERED_FOR);
            self.reported.retain(|_, heard| now - *heard < REPORTED_FOR);
        }
        let Outsider { id: node, address, domain, key_id } = outsider;
        let is_new = !self.entries.contains_key(&node);
        let is_full = is_new && self.entries.len() >= MAX_OUTSIDERS;
        if key_id == self.key_id || node == self.header.source || is_full {
            return;
        }
        let entry =
            self.entries.entry(node).or_insert(Entry { outsider, heard: now, hint_due: now });
        entry.heard = now;
        // A node on this host is heard on loopback too, from a port that takes no answer.
        let is_better = entry.outsider.address.ip().is_loopback() && !address.ip().is_loopback();
        if is_better {
            entry.outsider = outsider;
        }
        let is_due = is_new || is_better || (via == Via::Unicast && now >= entry.hint_due);
        if calls && is_due {
            entry.hint_due = now + HINT_INTERVAL;
            self.hints.push(address);
        }
        let has_room = self.reported.len() < MAX_REPORTED || self.reported.contains_key(&key_id);
        if domain == self.header.domain && has_room && self.reported.insert(key_id, now).is_none() {
            telemetry.report(Notice::OtherKey { node, address, key_id, own: self.key_id });
        }
    }

    pub fn hint(&mut self, to: SocketAddr) {
        self.hints.push(to);
    }

    #[inline]
    pub fn owes_hints(&self) -> bool {
        !self.hints.is_empty()
    }

    /// The wire must be one that does not seal.
    pub fn send_hints(
        &mut self,
        io: &mut dyn TransportIo,
        scratch: &mut Vec<u8>,
        telemetry: &mut Telemetry,
    ) {
        while let Some(to) = self.hints.pop() {
            scratch.clear();
            KeyHint { key_id: self.key_id }.encode(self.header, scratch);
            telemetry.counters.discovery_packets_sent +=
                io.send(Route::Unicast(to), &[scratch]) as u64;
        }
    }
}

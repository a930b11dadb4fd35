//! Nodes that are heard but cannot be read, as they have another key or none.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::telemetry::{Notice, Telemetry};
use crate::transport::{PacketSource, Via};
use crate::wire::{Channel, Envelope, Header, KeyHint, Packet, Series};

const MAX_OUTSIDERS: usize = 256;
const REMEMBERED_FOR: Duration = Duration::from_secs(5);

/// A node that keeps sending by unicast is answered this often.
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
    /// The id of the key that it encrypts with, or 0 for none.
    pub key_id: u32,
}

impl Outsider {
    /// Reads a datagram that was rejected. Returns its sender, and whether the sender expects an
    /// answer.
    pub(crate) fn read(datagram: &[u8], from: PacketSource) -> Option<(Self, bool)> {
        let (header, key_id, port, expects_answer) =
            if let Some(envelope) = Envelope::decode(datagram) {
                let is_own_socket =
                    matches!(envelope.series, Series::Control(Channel::Beacon | Channel::Unicast));
                is_own_socket.then_some((envelope.header, envelope.key_id, None, true))?
            } else if let Some((header, hint)) = KeyHint::decode(datagram) {
                (header, hint.key_id, None, false)
            } else if let Ok((header, Packet::Beacon(beacon))) = Packet::decode(datagram) {
                (header, 0, Some(beacon.port).filter(|_| from.via == Via::Multicast), true)
            } else {
                return None;
            };
        let address = SocketAddr::new(from.address.ip(), port.unwrap_or(from.address.port()));
        let outsider = Self { id: header.source, address, domain: header.domain, key_id };
        from.via.link().is_none().then_some((outsider, expects_answer))
    }
}

#[derive(Debug)]
struct HeardOutsider {
    outsider: Outsider,
    heard: Time,
    /// When the node may be sent another hint.
    hint_due: Time,
}

#[derive(Debug)]
pub(crate) struct Outsiders {
    header: Header,
    own_key_id: u32,
    entries: BTreeMap<NodeId, HeardOutsider>,
    sweep_due: Time,
    /// The keys that have been reported, and when each was last heard.
    reported: BTreeMap<u32, Time>,
}

impl Outsiders {
    pub fn new(header: Header, key_id: u32) -> Self {
        let (entries, sweep_due, reported) = Default::default();
        Self { header, own_key_id: key_id, entries, sweep_due, reported }
    }

    pub fn iter(&self, now: Time) -> impl Iterator<Item = Outsider> {
        let recent = self.entries.values().filter(move |entry| now - entry.heard < REMEMBERED_FOR);
        recent.map(|entry| entry.outsider)
    }

    /// Returns the address to send a Key hint to, if one is due.
    pub fn on_heard(
        &mut self,
        now: Time,
        via: Via,
        (outsider, expects_answer): (Outsider, bool),
        telemetry: &mut Telemetry,
    ) -> Option<SocketAddr> {
        if now >= self.sweep_due {
            self.sweep_due = now + HINT_INTERVAL;
            self.entries.retain(|_, entry| now - entry.heard < REMEMBERED_FOR);
            self.reported.retain(|_, heard| now - *heard < REPORTED_FOR);
        }
        let Outsider { id: node, address, domain, key_id } = outsider;
        let is_new = !self.entries.contains_key(&node);
        let is_full = is_new && self.entries.len() >= MAX_OUTSIDERS;
        if key_id == self.own_key_id || node == self.header.source || is_full {
            return None;
        }
        let entry = self.entries.entry(node).or_insert(HeardOutsider {
            outsider,
            heard: now,
            hint_due: now,
        });
        entry.heard = now;
        // A node on this host is heard on loopback too, from a port that takes no answer.
        let is_better = entry.outsider.address.ip().is_loopback() && !address.ip().is_loopback();
        if is_better {
            entry.outsider = outsider;
        }
        let is_due = is_new || is_better || (via == Via::Unicast && now >= entry.hint_due);
        let sends_hint = expects_answer && is_due;
        if sends_hint {
            entry.hint_due = now + HINT_INTERVAL;
        }
        let has_room = self.reported.len() < MAX_REPORTED || self.reported.contains_key(&key_id);
        if domain == self.header.domain && has_room && self.reported.insert(key_id, now).is_none() {
            telemetry.report(Notice::OtherKey { node, address, key_id, own: self.own_key_id });
        }
        sends_hint.then_some(address)
    }
}

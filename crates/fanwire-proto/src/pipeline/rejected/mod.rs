//! Explains datagrams that cannot be read: their sender has another key, or another wire version.
//! Nothing here is authenticated, so it serves only to explain silence (wire format, "Key hints"
//! and "Versions").

mod other_keys;
mod other_versions;

use std::net::SocketAddr;

pub use self::other_keys::Outsider;
use self::other_keys::Outsiders;
pub use self::other_versions::OtherVersion;
use self::other_versions::OtherVersions;
use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::telemetry::Telemetry;
use crate::transport::{PacketSource, Route, TxContext};
use crate::wire::{Header, KeyHint};

#[derive(Debug)]
pub(crate) struct RejectedSenders {
    domain: u32,
    /// The id of the key that this node encrypts with; 0 for none.
    pub key_id: u32,
    pub outsiders: Outsiders,
    pub other_versions: OtherVersions,
    /// The addresses that are owed a Key hint, which shows this node's key id and wire version.
    hints: Vec<SocketAddr>,
}

impl RejectedSenders {
    pub fn new(own: Header, key_id: u32) -> Self {
        Self {
            domain: own.domain,
            key_id,
            outsiders: Outsiders::new(own, key_id),
            other_versions: OtherVersions::default(),
            hints: Vec::new(),
        }
    }

    /// A node for which `is_verified` holds has this node's key, whatever a datagram claims.
    pub fn on_rejected(
        &mut self,
        now: Time,
        (from, datagram): (PacketSource, &[u8]),
        is_verified: impl Fn(NodeId) -> bool,
        telemetry: &mut Telemetry,
    ) {
        telemetry.counters.datagrams_rejected += 1;
        let outsider = Outsider::read(datagram, from).filter(|(sender, _)| !is_verified(sender.id));
        if let Some(outsider) = outsider {
            self.hints.extend(self.outsiders.on_heard(now, from.via, outsider, telemetry));
        } else if self.other_versions.on_heard(now, (from, datagram), self.domain, telemetry) {
            self.hints.push(from.address);
        }
    }

    #[inline]
    pub fn has_hints_to_send(&self) -> bool {
        !self.hints.is_empty()
    }

    /// `tx` must not encrypt.
    pub fn send_hints(&mut self, tx: &mut TxContext<'_>) {
        while let Some(to) = self.hints.pop() {
            tx.scratch.clear();
            KeyHint { key_id: self.key_id }.encode(tx.header, tx.scratch);
            let sent = tx.io.send(Route::Unicast(to), &[tx.scratch]);
            tx.telemetry.counters.discovery_packets_sent += sent as u64;
        }
    }
}

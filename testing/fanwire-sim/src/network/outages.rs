//! Which paths between nodes are down, and until when.

use std::collections::BTreeMap;

use fanwire_proto::{Route, Time};

use super::datagram::{Hop, Lan};
use crate::base::keys::NodeKey;

/// What an outage stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum OutageKind {
    /// Everything, TCP included.
    Partition,
    Multicast,
    /// UDP on one LAN. Loopback is not affected.
    Lan(Lan),
}

#[derive(Debug, Default)]
pub(crate) struct Outages {
    /// By kind, sender and receiver.
    ends: BTreeMap<(OutageKind, NodeKey, NodeKey), Time>,
}

impl Outages {
    /// An outage that already lasts longer is not shortened.
    pub fn add(&mut self, kind: OutageKind, from: NodeKey, to: NodeKey, until: Time) {
        let end = self.ends.entry((kind, from, to)).or_default();
        *end = until.max(*end);
    }

    /// When the latest such outage ends or ended.
    pub fn end(&self, kind: OutageKind, from: NodeKey, to: NodeKey) -> Time {
        self.ends.get(&(kind, from, to)).copied().unwrap_or_default()
    }

    /// When neither direction between two nodes is partitioned any more.
    pub fn partition_end(&self, one: NodeKey, other: NodeKey) -> Time {
        let end = |from, to| self.end(OutageKind::Partition, from, to);
        end(one, other).max(end(other, one))
    }

    /// The outage that stops a hop, if there is one.
    pub fn blocking(&self, now: Time, hop: &Hop) -> Option<OutageKind> {
        let is_multicast = !matches!(hop.datagram.route, Route::Unicast(_));
        let kinds = [
            Some(OutageKind::Partition),
            is_multicast.then_some(OutageKind::Multicast),
            (!hop.source.ip().is_loopback()).then_some(OutageKind::Lan(hop.lan())),
        ];
        kinds.into_iter().flatten().find(|&kind| now < self.end(kind, hop.datagram.from, hop.to))
    }
}

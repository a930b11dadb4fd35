//! Credit keeps the data that a node is owed within its sockets.
//!
//! A node also hears a lane's group just before it joins the lane and just after it leaves. No
//! credit covers those packets, so an overflow that they had a part in is not held against the
//! protocol. Nor is the loss of a redundant copy that the slower LAN brings late.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fanwire_proto::LaneId;
use fanwire_proto::wire::{Frame, Packet};

use crate::base::keys::NodeKey;
use crate::network::datagram::{Hop, SendReason};

/// For a run with one publisher, no faults and nothing passive.
#[derive(Debug, Default)]
pub(crate) struct Overflow {
    /// The packets of each lane that each node is owed, from each Join frame to its Leave.
    memberships: BTreeMap<(NodeKey, LaneId), Vec<Range<u64>>>,
    /// The packet that the last Await frame named.
    awaited: BTreeMap<(NodeKey, LaneId), u64>,
    /// The data packets that have been in each node's sockets.
    queued: BTreeSet<(NodeKey, LaneId, u64)>,
}

fn data_of(hop: &Hop) -> Option<(NodeKey, LaneId, u64)> {
    let Some(Packet::Data(data)) = hop.datagram.packet() else { return None };
    Some((hop.to, data.lane, data.number))
}

impl Overflow {
    /// Reads the control frames that are on their way to a node.
    pub fn on_hop(&mut self, hop: &Hop) {
        let Some(Packet::Data(data)) = hop.datagram.packet() else { return };
        for frame in data.frames.filter(|_| hop.datagram.reason != SendReason::RedundantCopy) {
            match frame {
                Frame::Join { lane, first, .. } => {
                    self.memberships.entry((hop.to, lane)).or_default().push(first..u64::MAX);
                }
                Frame::Await { lane, packet } => drop(self.awaited.insert((hop.to, lane), packet)),
                Frame::Leave { lane } => {
                    let owed =
                        self.memberships.get_mut(&(hop.to, lane)).and_then(|all| all.last_mut());
                    owed.into_iter().for_each(|owed| owed.end = self.awaited[&(hop.to, lane)] + 1);
                }
                _ => {}
            }
        }
    }

    pub fn on_queued(&mut self, hop: &Hop) {
        self.queued.extend(data_of(hop));
    }

    fn is_unowed(&self, hop: &Hop) -> bool {
        let Some((node, lane, number)) = data_of(hop) else { return false };
        let memberships = self.memberships.get(&(node, lane));
        memberships
            .is_some_and(|memberships| !memberships.iter().any(|owed| owed.contains(&number)))
    }

    pub fn check<'a>(&self, dropped: &'a Hop, queued: impl Iterator<Item = &'a Hop>) {
        let is_new = data_of(dropped).is_some_and(|data| !self.queued.contains(&data));
        let excused = queued.chain([dropped]).any(|hop| self.is_unowed(hop));
        assert!(!is_new || excused, "data overflowed a socket of {:?}", dropped.to);
    }
}

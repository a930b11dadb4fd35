//! What a node records for people: counts, and incidents.

use std::collections::VecDeque;
use std::net::SocketAddr;

use crate::counters::Counters;
use crate::ids::NodeId;

/// Why a publisher went on without a subscriber.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LeftBehindCause {
    /// It made no progress for `max-stall`.
    Stalled,
    /// Nothing was heard from it for `node-timeout`, or it heard nothing for its own.
    Silent,
    /// It asked for packets that the publisher no longer held.
    Overrun,
    /// Its application took nothing from a full queue for `max-stall`.
    NotPolling,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Incident {
    /// This node, as a publisher, went on without a subscriber.
    LeftBehind { subscriber: NodeId, address: SocketAddr, cause: LeftBehindCause },
    /// A publisher went on without this node, which is joining it again.
    Rejoining { publisher: NodeId },
}

#[derive(Debug, Default)]
pub(crate) struct Log {
    pub counters: Counters,
    incidents: VecDeque<Incident>,
}

impl Log {
    /// The newest incidents are kept until they are read.
    const KEPT: usize = 256;

    pub fn report(&mut self, incident: Incident) {
        if self.incidents.len() == Self::KEPT {
            self.incidents.pop_front();
        }
        self.incidents.push_back(incident);
    }

    pub fn next_incident(&mut self) -> Option<Incident> {
        self.incidents.pop_front()
    }
}

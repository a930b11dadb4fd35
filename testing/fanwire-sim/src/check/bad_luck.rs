//! Turns random loss into spans of time in which two nodes could not get a packet through.
//!
//! Such a span lasts from a drop until the same packet, or the next control packet of its kind, is
//! dropped again or arrives. One drop and a prompt repair so count for a round trip, and only a run
//! of drops adds up to a time-out.

use std::collections::BTreeMap;
use std::time::Duration;

use fanwire_proto::wire::Packet;
use fanwire_proto::{LaneId, Time};

use super::fault_history::{Fault, FaultHistory, NodePair};
use super::oracle::Oracle;
use crate::base::keys::NodeKey;
use crate::base::spans::Span;
use crate::network::datagram::Hop;
use crate::seconds;

/// Random loss excuses nothing between nodes whose time-outs are all at least this long.
const SAFE_TIMEOUT: Duration = seconds(2);

/// The byte of a packet's header that holds its kind.
const KIND_OFFSET: usize = 3;

/// The packets that can stand in for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Flow {
    Data(LaneId, u64),
    Segment(u64, u8),
    OfLane(u8, LaneId),
    Control(u8),
}

#[derive(Debug, Default)]
pub(super) struct BadLuck {
    /// The last drop of each flow from one node to another that has not got through since.
    drops: BTreeMap<(NodeKey, NodeKey, Flow), Time>,
}

/// A peer's repair belongs to the flow of the publisher that it names.
fn flow_of(hop: &Hop, oracle: &Oracle) -> Option<(NodeKey, NodeKey, Flow)> {
    let (bytes, sender) = (hop.datagram.plain(), hop.datagram.from);
    let kind = *bytes.get(KIND_OFFSET)?;
    let (from, flow) = match Packet::decode(bytes) {
        Ok((header, Packet::Data(data))) => {
            (oracle.key(header.source)?, Flow::Data(data.lane, data.number))
        }
        Ok((_, Packet::Segment(segment))) => (sender, Flow::Segment(segment.id, segment.index)),
        Ok((_, Packet::Heartbeat(heartbeat))) => (sender, Flow::OfLane(kind, heartbeat.lane)),
        Ok((_, Packet::Status(status))) => (sender, Flow::OfLane(kind, status.lane)),
        Ok((_, Packet::Nak(nak))) => (sender, Flow::OfLane(kind, nak.lane)),
        _ => (sender, Flow::Control(kind)),
    };
    Some((from, hop.to, flow))
}

fn shortest_timeout(one: NodeKey, other: NodeKey, oracle: &Oracle) -> Duration {
    oracle.shortest_timeout(one, other).min(oracle.shortest_timeout(other, one))
}

impl BadLuck {
    pub fn on_drop(&mut self, now: Time, hop: &Hop, oracle: &Oracle, faults: &mut FaultHistory) {
        self.on_attempt(now, hop, oracle, faults);
        if let Some(key @ (from, to, _)) = flow_of(hop, oracle)
            && shortest_timeout(from, to, oracle) < SAFE_TIMEOUT
        {
            self.drops.insert(key, now);
        }
    }

    /// The hop has reached its receiver, or is dropped too.
    pub fn on_attempt(&mut self, now: Time, hop: &Hop, oracle: &Oracle, faults: &mut FaultHistory) {
        if !self.drops.is_empty()
            && let Some(key @ (from, to, _)) = flow_of(hop, oracle)
            && let Some(dropped_at) = self.drops.remove(&key)
            // After a longer pause, this packet is no retry of the packet that was dropped.
            && now - dropped_at <= shortest_timeout(from, to, oracle) / 2
        {
            faults.record(
                Fault::BadLuck(NodePair::of(from, to)),
                Span { start: dropped_at, end: now },
            );
        }
    }

    /// The hop reaches its receiver at `arrival`. A long wait at a bottleneck is as bad as a drop.
    pub fn on_transit(hop: &Hop, arrival: Time, oracle: &Oracle, faults: &mut FaultHistory) {
        let (from, start) = (hop.datagram.from, hop.datagram.sent_at);
        let timeout = shortest_timeout(from, hop.to, oracle);
        if timeout < SAFE_TIMEOUT && arrival - start >= timeout / 10 {
            faults.record(Fault::BadLuck(NodePair::of(from, hop.to)), Span { start, end: arrival });
        }
    }
}

//! Bounds on what is sent beside the data itself. They are wide enough for any luck, and catch
//! storms and endless loops.

use std::collections::{BTreeMap, BTreeSet};

use fanwire_proto::wire::{Data, Packet};
use fanwire_proto::{LaneId, Time};

use crate::base::keys::NodeKey;
use crate::network::datagram::{Datagram, Hop, SendReason};

/// A node that waits for another asks at most this often, once it has backed off.
const TICK_MILLIS: u64 = 20;

#[derive(Debug, Default)]
pub(crate) struct Traffic {
    /// For each lane, one past the highest packet sent.
    frontiers: BTreeMap<(NodeKey, LaneId), u64>,
    /// The data packets and ring records, each counted once.
    packets: u64,
    /// Further subscribers' copies, and resent packets of control lanes and histories.
    copies: u64,
    /// Retransmissions on data lanes.
    repairs: u64,
    control: u64,
    /// The data packets that did not reach a node in order.
    drops: u64,
    /// Each sending of a segmented datagram to a node that is already counted in `drops`.
    dropped_segmented: BTreeSet<(NodeKey, u64, Time)>,
    calls: u64,
}

impl Traffic {
    /// A packet was dropped or reordered on its way to a node. A datagram needs one repair however
    /// many of its segments are lost.
    pub(super) fn on_drop(&mut self, hop: &Hop) {
        let is_new = match Packet::decode(&hop.datagram.bytes) {
            Ok((_, Packet::Segment(segment))) => {
                self.dropped_segmented.insert((hop.to, segment.id, hop.datagram.sent_at))
            }
            _ => matches!(hop.datagram.packet(), Some(Packet::Data(_))),
        };
        self.drops += u64::from(is_new);
    }

    /// An application changed its topics or subscriptions.
    pub fn on_call(&mut self) {
        self.calls += 1;
    }

    pub(super) fn on_record(&mut self) {
        self.packets += 1;
    }

    pub(super) fn on_data(&mut self, datagram: &Datagram, data: &Data<'_>, nodes: u64) {
        let frontier = self.frontiers.entry((datagram.from, data.lane)).or_default();
        if data.number >= *frontier && datagram.reason != SendReason::PeerRepair {
            // The packets that the lane has passed over were waiting for full links.
            self.packets += if *frontier > 0 { data.number + 1 - *frontier } else { 1 };
            *frontier = data.number + 1;
            return;
        }
        match datagram.reason {
            SendReason::Original => self.copies += 1,
            _ => self.repairs += 1,
        }
        let Self { packets, copies, repairs, drops, .. } = *self;
        // Any node may need each packet once without a drop, if it joined the lane's group late.
        let most_repairs = 4 * drops + packets * nodes + 200;
        assert!(
            repairs <= most_repairs,
            "too many repairs: {repairs} for {packets} packets and {drops} drops"
        );
        assert!(
            repairs + copies <= most_repairs + packets * nodes,
            "too many copies: {copies} of {packets} packets, for {nodes} nodes"
        );
    }

    pub(super) fn on_control(&mut self, now: Time, nodes: u64) {
        self.control += 1;
        let Self { control, packets, copies, repairs, calls, .. } = *self;
        let ticks = (now - Time::ZERO).as_millis() as u64 / TICK_MILLIS;
        let most = 3 * nodes * (packets + copies + repairs + 20 * (calls + nodes) + ticks * nodes);
        assert!(control <= most, "too much control traffic: {control} packets, of at most {most}");
    }
}

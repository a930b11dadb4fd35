//! Bounds on what is sent beside the data itself. They are wide enough for any luck, and are
//! there to catch storms and endless loops.

use std::collections::BTreeMap;

use fanwire_proto::wire::Packet;
use fanwire_proto::{LaneId, Time};

use crate::base::keys::NodeKey;
use crate::network::datagram::{Datagram, Hop, SendReason};

/// A node that waits for another asks at most this often, once it has backed off.
const TICK_MILLIS: u64 = 20;

#[derive(Debug, Default)]
pub(crate) struct Traffic {
    /// For each lane, one past the highest packet sent.
    frontiers: BTreeMap<(NodeKey, LaneId), u64>,
    first_sends: u64,
    repeats: u64,
    control: u64,
    drops: u64,
    calls: u64,
}

impl Traffic {
    /// A packet did not reach a node in its turn.
    pub fn on_drop(&mut self, hop: &Hop) {
        let is_data = matches!(hop.datagram.packet(), Some(Packet::Data(_) | Packet::Segment(_)));
        self.drops += u64::from(is_data);
    }

    /// An application changed its topics or subscriptions.
    pub fn on_call(&mut self) {
        self.calls += 1;
    }

    pub fn on_record(&mut self) {
        self.first_sends += 1;
    }

    pub fn on_send(&mut self, datagram: &Datagram, packet: &Packet<'_>, nodes: u64) {
        let Packet::Data(data) = packet else { return self.on_control(datagram.sent_at, nodes) };
        let frontier = self.frontiers.entry((datagram.from, data.lane)).or_default();
        if data.number >= *frontier && datagram.reason != SendReason::PeerRepair {
            // Those that it has passed over were waiting for full links.
            self.first_sends += if *frontier > 0 { data.number + 1 - *frontier } else { 1 };
            *frontier = data.number + 1;
            return;
        }
        // Any node may need a copy of its own: by unicast, or as it joined a group late.
        self.repeats += 1;
        let Self { repeats, first_sends, drops, .. } = *self;
        let most = 4 * drops + 2 * first_sends * nodes + 200;
        assert!(
            repeats <= most,
            "too many repairs: {repeats} for {first_sends} packets and {drops} mishaps"
        );
    }

    pub fn on_control(&mut self, now: Time, nodes: u64) {
        self.control += 1;
        let Self { control, first_sends, repeats, calls, .. } = *self;
        let ticks = (now - Time::ZERO).as_millis() as u64 / TICK_MILLIS;
        let most = 3 * nodes * (first_sends + repeats + 20 * (calls + nodes) + ticks * nodes);
        assert!(control <= most, "too much control traffic: {control} packets, of at most {most}");
    }
}

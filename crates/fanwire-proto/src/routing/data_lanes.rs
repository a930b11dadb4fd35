//! A publisher's data lanes.

use crate::base::ids::{LaneId, NodeId};
use crate::base::pool::Pool;
use crate::base::time::Time;
use crate::lane::tx::{DataLane, NetworkLane, ReceiverState, Volume};
use crate::transport::TxContext;

/// A lane's index, which it keeps until it closes. Another lane may then take the slot.
pub(crate) type LaneSlot = usize;

#[derive(Debug, Default)]
pub(crate) struct DataLanes {
    slots: Vec<Option<DataLane>>,
    written_to_closed_rings: Volume,
}

impl DataLanes {
    pub(super) fn insert(&mut self, lane: DataLane) -> LaneSlot {
        let slot = self.slots.iter().position(Option::is_none).unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[slot] = Some(lane);
        slot
    }

    /// Closes the lanes that have no receiver.
    pub fn close_unused(&mut self, pool: &mut Pool) {
        for slot in &mut self.slots {
            if let Some(mut lane) = slot.take_if(|lane| lane.receivers().is_empty()) {
                self.written_to_closed_rings = self.written_to_closed_rings + written(&lane);
                lane.core_mut().release_all(pool);
            }
        }
        while self.slots.pop_if(|slot| slot.is_none()).is_some() {}
    }

    pub fn get(&self, slot: LaneSlot) -> Option<&DataLane> {
        self.slots.get(slot)?.as_ref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, slot: LaneSlot) -> Option<&mut DataLane> {
        self.slots.get_mut(slot)?.as_mut()
    }

    pub fn find_mut(&mut self, id: LaneId) -> Option<&mut DataLane> {
        self.iter_mut().find(|lane| lane.core().id == id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &DataLane> {
        self.slots.iter().flatten()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut DataLane> {
        self.slots.iter_mut().flatten()
    }

    pub fn slots(&self) -> impl Iterator<Item = (LaneSlot, &DataLane)> {
        self.slots.iter().enumerate().filter_map(|(slot, lane)| Some((slot, lane.as_ref()?)))
    }

    /// Gives each lane that keeps a backlog what the others leave of `total`.
    #[cold]
    pub(super) fn share_backlog(&mut self, total: usize) {
        let used: usize = self.iter().map(|lane| lane.core().set_aside.bytes()).sum();
        for set_aside in self.iter_mut().map(|lane| &mut lane.core_mut().set_aside) {
            set_aside.node_room = total.saturating_sub(used - set_aside.bytes());
        }
    }

    /// A number that changes when a lane's backlog begins, ends, fills or has room again, or when
    /// the lane is left with only stopped receivers. Each of those may let a waiting message in.
    #[inline]
    pub(super) fn backlog_state(&self) -> u64 {
        let with_backlog = self.slots().filter(|(_, lane)| lane.core().set_aside.is_active());
        with_backlog.fold(0, |state: u64, (slot, lane)| {
            let (is_full, is_parked) =
                (lane.core().set_aside.is_full(), lane.receivers().is_parked());
            let own = (slot as u64 + 1) << 2 | u64::from(is_full) << 1 | u64::from(is_parked);
            state.wrapping_mul(0x100_0000_01b3) ^ own
        })
    }

    pub fn with_slots(&mut self) -> impl Iterator<Item = (LaneSlot, &mut DataLane)> {
        self.slots.iter_mut().enumerate().filter_map(|(slot, lane)| Some((slot, lane.as_mut()?)))
    }

    pub fn network_lanes(&mut self) -> impl Iterator<Item = &mut NetworkLane> {
        self.iter_mut().filter_map(DataLane::as_network_mut)
    }

    /// A node's receivers on all the lanes, each with its lane.
    pub fn receivers_of(&self, node: NodeId) -> impl Iterator<Item = (&DataLane, &ReceiverState)> {
        let all = self.iter().flat_map(|lane| lane.receivers().iter().map(move |r| (lane, r)));
        all.filter(move |(_, receiver)| receiver.node == node)
    }

    /// Calls `send` for each lane, starting after `last`. That becomes the last lane for which
    /// `send` returned true, so that the lanes share a rate limit fairly.
    #[inline]
    pub(super) fn round_robin(
        &mut self,
        last: &mut LaneSlot,
        mut send: impl FnMut(&mut DataLane) -> bool,
    ) {
        let (first, len) = (*last + 1, self.slots.len());
        for slot in (first..len).chain(0..first.min(len)) {
            if self.slots[slot].as_mut().is_some_and(&mut send) {
                *last = slot;
            }
        }
    }

    /// Lets every open packet leave as it is, once its batch is large or old enough.
    #[inline]
    pub fn flush(&mut self) {
        self.iter_mut().for_each(DataLane::flush);
    }

    pub fn flush_now(&mut self) {
        self.iter_mut().for_each(DataLane::flush_now);
    }

    /// Stamps what has been published since the last duty cycle, so that its wait is measured.
    pub fn start_waiting(&mut self, now: Time) {
        let waiting = self.iter_mut().filter(|lane| !lane.is_drained());
        waiting.for_each(|lane| lane.core_mut().buffer.set_clock(now));
    }

    /// With one lane that nobody shares, no traffic could lead to another plan.
    pub(super) fn may_be_merged(&self) -> bool {
        self.iter().nth(1).is_some() || self.iter().any(|lane| lane.core().terms.is_shared)
    }

    #[inline]
    pub(super) fn has_repairs(&self) -> bool {
        self.iter().filter_map(DataLane::as_network).any(|lane| lane.socket.has_repairs())
    }

    /// Whether everything published has been sent once.
    pub fn is_drained(&self) -> bool {
        self.iter().all(DataLane::is_drained)
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.iter().all(DataLane::is_idle)
    }

    /// Gives the rings' new receivers their readers.
    pub fn share_rings(&mut self, tx: &mut TxContext<'_>) {
        for lane in self.iter_mut() {
            if let DataLane::Ring(ring) = lane {
                ring.share(tx);
            }
        }
    }

    /// All the records that have ever been written to this node's rings.
    pub fn written_to_rings(&self) -> Volume {
        self.iter().fold(self.written_to_closed_rings, |sum, lane| sum + written(lane))
    }

    /// The packets, sent or not, from the oldest that a node has not acknowledged.
    pub fn lag(&self, node: NodeId) -> u64 {
        let lag = |(lane, receiver): (&DataLane, &ReceiverState)| {
            lane.content_end().min(receiver.end()).saturating_sub(receiver.received())
        };
        self.receivers_of(node).map(lag).sum()
    }
}

fn written(lane: &DataLane) -> Volume {
    if let DataLane::Ring(ring) = lane { ring.written() } else { Volume::default() }
}

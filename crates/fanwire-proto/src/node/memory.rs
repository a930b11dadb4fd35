//! Keeps a node within the setting `memory`.
//!
//! What would cost messages to give up is charged to the [`Budget`]. The positions in silent
//! publishers' streams come next. Packets get what is left, as refusing one only makes a publisher
//! wait or repair, and spare buffers get what the packets leave.

use super::Node;
use crate::base::budget::{Budget, Shortage};
use crate::base::ids::NodeId;
use crate::base::time::Time;

impl Node {
    /// For whatever else peers make this node hold.
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// The bytes that count against `memory` at present, spare buffers included.
    pub fn memory_used(&self) -> usize {
        let (sending, receiving) = (self.outbound.pool(), self.inbound.pool());
        let pools = sending.held() + sending.spare() + receiving.held() + receiving.spare();
        self.budget.used() + self.inbound.saved_bytes() + self.outbound.history_packets() + pools
    }

    /// The most of that since the last call.
    pub fn take_memory_peak(&mut self) -> usize {
        std::mem::take(&mut self.memory_peak)
    }

    pub fn report_shortage(&mut self, now: Time, node: NodeId, shortage: Shortage) {
        self.telemetry.report_shortage(self.clock.peek(now), node, shortage);
    }

    /// A queue had no memory for `size` bytes from `source`. With `is_binding`, the subscription
    /// is not passive, so the publisher is to count it as left behind.
    pub fn note_unallocated(&mut self, now: Time, source: NodeId, size: usize, is_binding: bool) {
        self.report_shortage(now, source, Shortage::Message(size));
        if is_binding {
            self.inbound.on_dropped_as_slow(source);
        }
    }

    /// Divides the room that is not charged between the two halves' packets.
    #[inline]
    pub(super) fn balance_memory(&mut self) {
        let used = self.memory_used();
        self.memory_peak = self.memory_peak.max(used);
        let room = self.budget.room();
        if self.inbound.saved_bytes() > room {
            self.inbound.forget_longest_silent();
        }
        let taken = self.inbound.saved_bytes() + self.outbound.history_packets();
        let room = room.saturating_sub(taken);
        let (sending, receiving) = (self.outbound.pool_mut(), self.inbound.pool_mut());
        sending.set_available(room.saturating_sub(receiving.held()));
        receiving.set_available(room.saturating_sub(sending.held()));
        // A little may be spare regardless, or a full node would allocate for every packet.
        let limit = self.budget.limit();
        if used > limit && sending.spare() + receiving.spare() > limit / 16 {
            sending.free_spare();
            receiving.free_spare();
        }
    }
}

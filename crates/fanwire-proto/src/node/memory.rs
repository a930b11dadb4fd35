//! Keeps a node within the setting `memory`.
//!
//! Whatever would cost messages to give up is charged to the [`Budget`]. The sequence numbers saved
//! for silent publishers come next. Packets get what is left, as refusing a packet only makes a
//! publisher wait or repair. Spare buffers get what the packets leave.

use crate::base::budget::Budget;
use crate::session::publisher::Outbound;
use crate::session::subscriber::Inbound;

#[derive(Debug)]
pub(super) struct MemoryBalancer {
    pub budget: Budget,
    peak: usize,
}

impl MemoryBalancer {
    pub fn new(limit: usize) -> Self {
        Self { budget: Budget::new(limit), peak: 0 }
    }

    /// The bytes that count against `memory` at present, spare buffers included.
    #[inline]
    pub fn used(&self, outbound: &Outbound, inbound: &Inbound) -> usize {
        let (sending, receiving) = (&outbound.router().pool, inbound.pool());
        let pools = sending.held() + sending.spare() + receiving.held() + receiving.spare();
        self.budget.used()
            + inbound.saved_bytes()
            + outbound.data_plane.history_packet_bytes()
            + pools
    }

    pub fn take_peak(&mut self) -> usize {
        std::mem::take(&mut self.peak)
    }

    /// Divides the memory that is not charged between the sending and the receiving packet pool.
    #[inline]
    pub fn balance(&mut self, outbound: &mut Outbound, inbound: &mut Inbound) {
        let used = self.used(outbound, inbound);
        self.peak = self.peak.max(used);
        let room = self.budget.room();
        if inbound.saved_bytes() > room {
            inbound.forget_longest_silent();
        }
        let room =
            room.saturating_sub(inbound.saved_bytes() + outbound.data_plane.history_packet_bytes());
        let (sending, receiving) = (&mut outbound.router_mut().pool, inbound.pool_mut());
        sending.set_available(room.saturating_sub(receiving.held()));
        receiving.set_available(room.saturating_sub(sending.held()));
        // A few spare buffers are always kept, or a full node would allocate for every packet.
        let limit = self.budget.limit();
        if used > limit && sending.spare() + receiving.spare() > limit / 16 {
            sending.free_spare();
            receiving.free_spare();
        }
    }
}

//! How many packets a lane can take, which bounds its credit (wire format, "Flow control").

use crate::base::limits::MAX_RETAINED;
use crate::base::pool::Pool;

/// How far beyond the next packet to be read a lane stores what arrives.
pub(crate) const REORDER_LIMIT: u64 = 2 * MAX_RETAINED;

/// How far beyond that packet a lane gives credit. The rest of `REORDER_LIMIT` is for publishers
/// that do not wait for credit.
const MAX_CREDIT: u64 = 4096;

/// The most packets that a lane lets be in flight, over UDP or a link.
const MAX_IN_FLIGHT: u64 = 2048;

/// One lane's share of what a node can hold, in packets.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReceiveWindow {
    /// The share of the socket's buffer, for packets that the node has yet to receive.
    pub socket: u64,
    /// The share of the node's memory, for packets that it has received and not yet read.
    pub memory: u64,
    /// The memory that the node has left at this moment, for all of its lanes together.
    pub free: u64,
    /// The congestion window limits credit too. Where the publisher does not wait for this lane's
    /// credit, a small window would only add statuses.
    pub is_congestion_controlled: bool,
}

impl ReceiveWindow {
    /// A control lane shares the node's own socket with everything else, and is seldom busy.
    pub const CONTROL: Self =
        Self { socket: 32, memory: MAX_CREDIT, free: MAX_CREDIT, is_congestion_controlled: true };

    /// The window of each of `lanes` data lanes whose packets have `datagram` bytes.
    pub fn share(socket_buffer: usize, pool: &Pool, datagram: usize, lanes: usize) -> Self {
        // The kernel charges for the allocation that holds a packet, and for its descriptor.
        let charge = (datagram + 512).next_power_of_two() + 256;
        // The kernel also releases up to a quarter of the buffer late.
        let packets = socket_buffer / 4 * 3 / charge;
        let each = |total: usize, limit: u64| ((total / lanes.max(1)) as u64).clamp(2, limit);
        Self {
            socket: each(packets, MAX_IN_FLIGHT),
            memory: each(pool.limit() / datagram, MAX_CREDIT),
            free: (pool.room() / datagram) as u64,
            is_congestion_controlled: true,
        }
    }

    /// A link drops nothing and has its own congestion control, so only memory limits it.
    pub fn on_link(self) -> Self {
        Self { socket: MAX_IN_FLIGHT, is_congestion_controlled: false, ..self }
    }

    /// How many packets may be in flight beside the repairs of `missing` packets. Repairs take up
    /// to half of the congestion window, as they use the same path.
    #[inline]
    pub(super) fn in_flight(&self, congestion_window: u64, missing: u64) -> u64 {
        if !self.is_congestion_controlled {
            return self.socket;
        }
        congestion_window.saturating_sub(missing).max(congestion_window / 2).min(self.socket)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credit_fits_a_stock_socket_and_is_divided_among_lanes() {
        let socket = |lanes| ReceiveWindow::share(425_984, &Pool::new(1 << 28), 1472, lanes).socket;
        assert!(socket(1) * 2304 < 425_984);
        assert_eq!((socket(1), socket(3), socket(1000)), (138, 46, 2));
    }
}

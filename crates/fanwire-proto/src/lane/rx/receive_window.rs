//! How much a subscriber can take, and when it says so (wire format, "Credit").

use std::time::Duration;

use crate::base::limits::MAX_RETAINED;
use crate::base::pool::Pool;
use crate::base::time::Time;

/// How far beyond the next packet to read a lane keeps what arrives.
pub(crate) const REORDER_LIMIT: u64 = 2 * MAX_RETAINED;

/// How much of that it gives credit for. The rest is for publishers that do not wait.
const CREDIT_LIMIT: u64 = 4096;

/// The packets that may be on their way over a link, or waiting for room in it.
const LINK_CREDIT: u64 = 2048;

/// A receipt that frees little credit waits this long for company.
const RECEIPT_DELAY: Duration = Duration::from_millis(8);

/// One lane's share of what a node can hold, in packets.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReceiveWindow {
    /// In the kernel, not yet received.
    pub socket: u64,
    /// In the node, not yet read.
    pub memory: u64,
    /// What the node has left at this moment, for all of its lanes.
    pub free: u64,
    /// The publisher may wait for this credit. If not, a small window would only add reports.
    pub heeded: bool,
}

impl ReceiveWindow {
    /// A control lane shares the node's own socket with everything else, and is seldom busy.
    pub const PRIVATE: Self =
        Self { socket: 32, memory: CREDIT_LIMIT, free: CREDIT_LIMIT, heeded: true };

    /// A link drops nothing and minds its own congestion, so only memory limits it.
    pub fn on_link(self) -> Self {
        Self { socket: LINK_CREDIT, heeded: false, ..self }
    }

    pub fn share(socket_buffer: usize, pool: &Pool, datagram: usize, lanes: usize) -> Self {
        // The kernel charges for the allocation that holds a packet, and for its descriptor.
        let charge = (datagram + 512).next_power_of_two() + 256;
        // It also gives back up to a quarter of the buffer late.
        let packets = socket_buffer / 4 * 3 / charge;
        let each = |total: usize, most: u64| ((total / lanes.max(1)) as u64).clamp(2, most);
        Self {
            socket: each(packets, 2048),
            memory: each(pool.limit() / datagram, CREDIT_LIMIT),
            free: (pool.room() / datagram) as u64,
            heeded: true,
        }
    }
}

/// How far a lane has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RxProgress {
    pub received: u64,
    pub credit: u64,
}

/// Decides when progress is worth a status packet.
#[derive(Debug)]
pub(crate) struct StatusTimer {
    told: RxProgress,
    granted: u64,
    due: Time,
    /// Tokens carry its progress, so it reports only when it is urged to.
    is_quiet: bool,
}

impl StatusTimer {
    /// The first report is due at once, as the publisher waits for it.
    pub fn new(first: u64) -> Self {
        let told = RxProgress { received: first, credit: first };
        Self { told, granted: first, due: Time::ZERO, is_quiet: false }
    }

    pub fn deadline(&self) -> Time {
        self.due
    }

    /// The most credit that the publisher has been told of.
    #[inline]
    pub fn granted(&self) -> u64 {
        self.granted
    }

    pub fn send_now(&mut self) {
        self.due = Time::ZERO;
    }

    pub fn suspend(&mut self) {
        self.is_quiet = true;
        if self.due != Time::ZERO {
            self.due = Time::NEVER;
        }
    }

    pub fn resume(&mut self) {
        if std::mem::take(&mut self.is_quiet) {
            self.send_now();
        }
    }

    pub fn grant(&mut self, credit: u64) {
        self.granted = self.granted.max(credit);
    }

    #[inline]
    pub fn observe(&mut self, now: Time, progress: RxProgress, window: u64) {
        if self.is_quiet {
            return;
        }
        if progress.credit >= self.told.credit + window.div_ceil(4) {
            self.send_now();
        } else if self.due == Time::NEVER && progress != self.told {
            self.due = now + RECEIPT_DELAY;
        }
    }

    pub fn sent(&mut self, progress: RxProgress) {
        (self.told, self.due) = (progress, Time::NEVER);
        self.grant(progress.credit);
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

//! How much may be kept for one subscriber that has stopped (wire format, "Backlogs").

use std::time::Duration;

/// A subscriber that makes no progress for this long, plus its round trips, has stopped.
pub(crate) const STOPPED_AFTER: Duration = Duration::from_millis(50);

/// The bytes by which a publisher may run ahead of one subscriber. It is granted when the
/// subscriber stops, and shrinks as the subscriber reads. So one that catches up holds nobody back,
/// and one that is merely slow soon sets the pace again.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Allowance(usize);

impl Allowance {
    /// A quarter of the node's whole backlog is left for other subscribers.
    pub fn share_of(total_backlog: usize) -> Self {
        Self(total_backlog / 4 * 3)
    }

    pub fn bytes(self) -> usize {
        self.0
    }

    pub fn on_read(&mut self, bytes: usize) {
        self.0 = self.0.saturating_sub(bytes.div_ceil(4));
    }
}

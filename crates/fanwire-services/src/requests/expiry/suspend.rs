//! Notices that this node's machine has been suspended, which stops its monotonic clock.

use std::time::Duration;

use super::bound::DRIFT;

/// The caller measures a suspend as the difference of two clocks, which it cannot read at the same
/// instant. A smaller change than this may be only that error.
const NOISE: Duration = Duration::from_millis(1);

#[derive(Debug, Default)]
pub(crate) struct SuspendDetector {
    known_ns: Option<i64>,
}

impl SuspendDetector {
    /// Takes the total time for which the machine has been suspended. If that has grown, returns
    /// the most by which another node's clock can have advanced meanwhile.
    pub fn observe(&mut self, total_ns: i64) -> Option<Duration> {
        let known = self.known_ns.get_or_insert(total_ns);
        let slept = Duration::from_nanos(total_ns.saturating_sub(*known).try_into().ok()?);
        (slept >= NOISE).then(|| {
            *known = total_ns;
            slept + slept / DRIFT
        })
    }
}

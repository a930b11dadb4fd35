//! The bounds of a workload.

/// One message a nanosecond, the resolution of the schedule.
pub(crate) const MAX_RATE: u64 = 1_000_000_000;
pub(crate) const MAX_TOPICS: usize = 1_000_000;
/// A receiver has a pattern for each audience that it is in.
const MAX_AUDIENCES: usize = 10_000;
pub(crate) const MAX_IN_FLIGHT: usize = 1_000_000;
/// The smallest message that has room for its whole sequence number.
pub(crate) const NUMBERED_SIZE: usize = 8;
/// The smallest message that carries its due time.
pub(crate) const TIMED_SIZE: usize = 16;

/// How many different audiences this many receivers can make.
pub(crate) fn max_audiences(receivers: usize) -> usize {
    MAX_AUDIENCES.min((1 << receivers.min(16)) - 1)
}

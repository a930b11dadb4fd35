//! Keeps expired requests from responders (wire format, "Requests").
//!
//! A request gives its deadline on the asker's monotonic clock. While requests come, the
//! responder's node queries that clock, which gives it an upper bound on the clock's reading. It
//! admits only the requests that have time left by that bound. No wall clock is involved, and a
//! request waits for a round trip only if it is an asker's first, follows a long silence or is
//! about to expire.
//!
//! Deadlines here are on the `real` clock, which goes on while the node is paused.

mod admission;
mod asker_clock;
mod bound;
mod suspend;

pub(super) use self::admission::{Admission, AdmissionResult};
pub(crate) use self::asker_clock::AskerClock;
pub(super) use self::suspend::SuspendDetector;

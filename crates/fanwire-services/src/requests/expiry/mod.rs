//! Keeps expired requests from responders (wire format, "Requests").
//!
//! A request gives its deadline on the asker's monotonic clock. The responder's node asks for that
//! clock while requests come, which bounds it from above, and admits only the requests that the bound
//! shows to have time left. No wall clock is involved, and a request waits for a round trip only
//! if it is an asker's first, follows a long silence or is about to expire.
//!
//! All times here are on the caller's clock, which goes on while the node is paused.

mod admission;
mod bound;
mod source;
mod suspend;

pub(crate) use self::admission::{Admission, Verdict};
pub(crate) use self::source::ClockSource;
pub(crate) use self::suspend::SuspendDetector;

//! The clock that a node runs on.

use fanwire_proto::Time;
use fanwire_sys::monotonic_ns;

#[inline]
pub(crate) fn now() -> Time {
    Time::from_nanos(monotonic_ns())
}

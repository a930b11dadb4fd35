//! Lanes: numbered, repaired streams of packets from one publisher to a set of receivers.
//!
//! [`tx`] is the publisher's end and [`rx`] a receiver's. The two share nothing but the wire
//! format. Neither knows about handshakes, patterns or subscriptions.

pub(crate) mod rx;
pub(crate) mod tx;

//! Sessions between a publishing node and a subscribing one: the handshake, liveness, and the
//! barriers at which a subscriber changes lanes.
//!
//! [`publisher`] and [`subscriber`] are the two halves, and a node has both. They share nothing but
//! the wire format. Each coordinates the layers below it, and `node` dispatches packets to them.

pub(crate) mod publisher;
pub(crate) mod subscriber;

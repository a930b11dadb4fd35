//! Reliable multicast publish/subscribe with no broker.

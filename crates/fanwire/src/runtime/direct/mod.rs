//! Lets application threads write and read shared memory by themselves, past the node's queues.
//!
//! A publisher writes into its topic's ring, and a subscriber reads the rings of its subscription in
//! place. Each takes the reactor's lock for a moment, and works under one of its leases. Whatever
//! is out of the ordinary is left to the queues and the duty cycle.

mod large_message;
mod ring_publisher;
mod ring_subscriber;
mod ring_watch;

pub(crate) use self::large_message::LargeMessagePath;
pub(crate) use self::ring_publisher::{RingPublisher, Written};
pub(crate) use self::ring_subscriber::RingSubscriber;

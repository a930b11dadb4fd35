//! The interface between the protocol and the application's queues.

use std::any::Any;
use std::fmt;

use crate::base::ids::{NodeId, SubscriptionId};
use crate::telemetry::counters::Counters;
use crate::wire::{DirectFragment, Run};

/// Why a stream ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EndReason {
    /// The publisher closed, and every message was delivered or reported lost.
    Closed,
    /// The publisher vanished, so it is unknown whether more messages followed.
    Timeout,
    /// The publisher stopped before its input was done. Every message that it had numbered was
    /// delivered or reported lost, but the stream is not all that it was meant to be.
    Aborted,
}

impl fmt::Display for EndReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Closed => "closed",
            Self::Timeout => "timeout",
            Self::Aborted => "aborted",
        })
    }
}

/// One publisher's topic, as one subscription receives it.
#[derive(Clone, Copy, Debug)]
pub struct StreamName<'a> {
    pub subscription: SubscriptionId,
    pub source: NodeId,
    pub topic: &'a str,
}

/// One event of a stream.
#[derive(Clone, Copy, Debug)]
pub enum Delivery<'a> {
    /// The first event. Every message from `seq` on will be delivered or reported lost.
    Start {
        seq: u64,
    },
    /// Whole messages with consecutive sequence numbers, still in their wire form.
    Run(Run<'a>),
    /// A message that was reassembled from fragments, or that lies in a buffer of a ring.
    Message {
        seq: u64,
        data: &'a [u8],
        /// The ring's handle of that buffer, through which a sink can keep the message with no copy.
        buffer: Option<&'a dyn Any>,
    },
    /// The messages from `first` to `last`, both included, will not be delivered.
    Loss {
        first: u64,
        last: u64,
    },
    End(EndReason),
}

/// The subscriptions' bounded queues.
pub trait Sink {
    /// Takes all of a delivery, or none if the queue is full. An empty queue takes anything.
    fn offer(&mut self, stream: StreamName<'_>, delivery: Delivery<'_>) -> bool;
    /// A counter that changes whenever the application takes an event from this queue.
    fn consumed(&self, subscription: SubscriptionId) -> u64;
    /// Part of a message that was sent to this node alone. Parts come once and in order, but a
    /// message is cut short if its session ends.
    fn take_direct(&mut self, _source: NodeId, _fragment: DirectFragment<'_>) {}
    /// A ring that serves this subscription has had records, which it may be able to read in place.
    fn on_ring_ready(&mut self, _subscription: SubscriptionId) {}
    /// Whether the subscription has been unable to read its rings in place since the last call.
    fn take_ring_refusal(&mut self, _subscription: SubscriptionId) -> bool {
        false
    }
    /// Adjusts the counters for what only the queues know.
    fn correct(&self, _counters: &mut Counters) {}
}

//! Whole messages on their way to a queue: borrowed from a packet, or copied for later.

use std::any::Any;
use std::ops::Range;

use super::sink::Delivery;
use crate::base::budget::{Budget, Charge, heap_size, try_copy};
use crate::base::config::Transport;
use crate::base::ids::TopicId;
use crate::wire::Run;

/// Whole messages of one topic, with consecutive sequence numbers.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Messages<'a> {
    Run(Run<'a>),
    /// One message that came in fragments, or in a buffer of a ring.
    Large {
        topic: TopicId,
        seq: u64,
        data: &'a [u8],
        buffer: Option<&'a dyn Any>,
    },
}

impl<'a> Messages<'a> {
    #[inline]
    pub fn topic(&self) -> TopicId {
        match *self {
            Self::Run(run) => run.topic,
            Self::Large { topic, .. } => topic,
        }
    }

    #[inline]
    pub fn seqs(&self) -> Range<u64> {
        match *self {
            Self::Run(run) => run.seq..run.end(),
            Self::Large { seq, .. } => seq..seq + 1,
        }
    }

    /// The messages with these sequence numbers, which must all be present.
    pub(super) fn slice(self, seqs: Range<u64>) -> Self {
        let Self::Run(run) = self else { return self };
        let (tail, rest) = (run.from(seqs.start), run.from(seqs.end));
        let bytes = &tail.bytes[..tail.bytes.len() - rest.bytes.len()];
        Self::Run(Run { count: tail.count - rest.count, bytes, ..tail })
    }

    /// The delivery of the messages from sequence number `first` on.
    #[inline(always)]
    pub(super) fn delivery_from(self, first: u64) -> Delivery<'a> {
        match self {
            Self::Run(run) => Delivery::Run(run.from(first)),
            Self::Large { seq, data, buffer, .. } => Delivery::Message { seq, data, buffer },
        }
    }
}

/// A copy of live messages that wait behind a replay.
#[derive(Debug)]
pub(super) struct Spilled {
    topic: TopicId,
    seq: u64,
    /// `None` for a large message.
    count: Option<u16>,
    bytes: Box<[u8]>,
    pub transport: Transport,
    _charge: Charge,
}

impl Spilled {
    /// `None` if the budget or the allocator has no room.
    pub fn new(messages: Messages<'_>, transport: Transport, budget: &Budget) -> Option<Self> {
        let (topic, seq, count, bytes) = match messages {
            Messages::Run(run) => (run.topic, run.seq, Some(run.count), run.bytes),
            Messages::Large { topic, seq, data, .. } => (topic, seq, None, data),
        };
        // `Self` counts twice, as the deque that holds it may be half empty.
        let charge = budget.try_charge(2 * size_of::<Self>() + heap_size(bytes.len()))?;
        Some(Self { topic, seq, count, bytes: try_copy(bytes)?.into(), transport, _charge: charge })
    }

    pub fn footprint(&self) -> usize {
        size_of::<Self>() + self.bytes.len()
    }

    pub fn messages(&self) -> Messages<'_> {
        let (topic, seq, bytes) = (self.topic, self.seq, &*self.bytes);
        match self.count {
            Some(count) => Messages::Run(Run { topic, seq, count, bytes }),
            None => Messages::Large { topic, seq, data: bytes, buffer: None },
        }
    }
}

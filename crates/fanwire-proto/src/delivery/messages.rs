//! Whole messages on their way to a queue: borrowed from a packet, or kept for later.

use std::ops::Range;

use crate::base::budget::{Budget, Charge, heap_size, try_append};
use crate::base::config::Transport;
use crate::base::ids::TopicId;
use crate::delivery::Delivery;
use crate::wire::Run;

/// Whole messages of one topic.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Messages<'a> {
    Run(Run<'a>),
    One { topic: TopicId, seq: u64, data: &'a [u8] },
}

impl<'a> Messages<'a> {
    #[inline]
    pub fn span(&self) -> (TopicId, u64, u64) {
        match *self {
            Self::Run(run) => (run.topic, run.seq, run.end()),
            Self::One { topic, seq, .. } => (topic, seq, seq + 1),
        }
    }

    /// Those with these numbers, which must all be among them.
    pub fn part(self, numbers: Range<u64>) -> Self {
        let Self::Run(run) = self else { return self };
        let (tail, rest) = (run.from(numbers.start), run.from(numbers.end));
        let bytes = &tail.bytes[..tail.bytes.len() - rest.bytes.len()];
        Self::Run(Run { count: tail.count - rest.count, bytes, ..tail })
    }

    #[inline(always)]
    pub fn from(self, next: u64) -> Delivery<'a> {
        match self {
            Self::Run(run) => Delivery::Run(run.from(next)),
            Self::One { seq, data, .. } => Delivery::Message { seq, data },
        }
    }
}

/// A copy of some messages, for a subscription that had no room for them.
#[derive(Debug)]
pub(crate) struct Spilled {
    topic: TopicId,
    seq: u64,
    /// `None` for one message that is not in a run.
    count: Option<u16>,
    bytes: Box<[u8]>,
    pub via: Transport,
    _charge: Charge,
}

impl Spilled {
    /// `None` if the budget or the allocator has no room.
    pub fn new(messages: Messages<'_>, via: Transport, budget: &Budget) -> Option<Self> {
        let (topic, seq, count, bytes) = match messages {
            Messages::Run(run) => (run.topic, run.seq, Some(run.count), run.bytes),
            Messages::One { topic, seq, data } => (topic, seq, None, data),
        };
        // The queue that holds it may be half empty.
        let charge = budget.try_charge(2 * size_of::<Self>() + heap_size(bytes.len()))?;
        let mut copy = Vec::new();
        let is_copied = try_append(&mut copy, bytes, bytes.len());
        is_copied.then(|| Self { topic, seq, count, bytes: copy.into(), via, _charge: charge })
    }

    pub fn footprint(&self) -> usize {
        size_of::<Self>() + self.bytes.len()
    }

    pub fn messages(&self) -> Messages<'_> {
        let (topic, seq, bytes) = (self.topic, self.seq, &*self.bytes);
        match self.count {
            Some(count) => Messages::Run(Run { topic, seq, count, bytes }),
            None => Messages::One { topic, seq, data: bytes },
        }
    }
}

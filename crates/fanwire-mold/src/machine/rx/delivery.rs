//! Events that have left a sequencer.

use crate::machine::run::Run;
use crate::wire::{PREFIX_LEN, split_block};
use crate::{Event, Message};

/// Some messages in a row, or one other event, filled in by
/// [`Sequencer::poll_delivery`](super::Sequencer::poll_delivery).
///
/// A delivery owns its bytes, so the sequencer is free for other work while they are read.
#[derive(Debug, Default)]
pub struct Delivery {
    pub(super) event: Option<Event<'static>>,
    /// The run's `seqs` are the messages not yet read, which start at `offset` in its blocks.
    pub(super) run: Run,
    pub(super) offset: usize,
}

impl Delivery {
    /// Whether every event has been taken.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.run.seqs.is_empty() && self.event.is_none()
    }

    /// Takes the next event.
    #[inline]
    pub fn next_event(&mut self) -> Option<Event<'_>> {
        let Some(seq) = self.run.seqs.next() else { return self.event.take() };
        let (data, _) = split_block(&self.run.blocks[self.offset..])?;
        self.offset += PREFIX_LEN + data.len();
        Some(Event::Message(Message { seq, data }))
    }

    pub(crate) fn unread_messages(&self) -> u64 {
        self.run.seqs.end - self.run.seqs.start
    }
}

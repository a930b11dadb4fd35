//! What a subscriber receives.

use std::fmt;

use fanwire_proto::{EndReason, NodeId};
use fanwire_sys::BufferView;

use super::message_view::MessageView;
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;

/// One step in one publisher's stream on one topic.
///
/// A stream has one [`Start`]. From there each sequence number comes once and in order, as a
/// [`Message`] or inside a [`Loss`], until an [`End`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A stream begins.
    Start(Start<'a>),
    /// A whole message.
    Message(Message<'a>),
    /// Messages that will never be delivered.
    Loss(Loss<'a>),
    /// The publisher closed, aborted or vanished.
    End(End<'a>),
}

/// The subscription has been matched to a publisher's topic. Its first message may come much
/// later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Start<'a> {
    /// The topic's name.
    pub topic: &'a str,
    /// The publishing node.
    pub source: NodeId,
    /// The sequence number of the first message that this subscription is owed. With
    /// [`history`](crate::Subscription::history), that is where the history begins.
    pub seq: u64,
}

/// A whole message, borrowed from the subscription's queue or from shared memory.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message<'a> {
    /// The topic's name.
    pub topic: &'a str,
    /// The publishing node.
    pub source: NodeId,
    /// The sequence number, which counts from 1 for each publishing node and topic.
    pub seq: u64,
    /// The bytes that were published.
    pub data: &'a [u8],
    pub(crate) buffer: SharedBuffer<'a>,
}

/// The buffer in shared memory that a message lies in. It is no part of the message's value.
#[derive(Clone, Copy, Default)]
pub(crate) struct SharedBuffer<'a>(pub Option<&'a BufferView>);

impl PartialEq for SharedBuffer<'_> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for SharedBuffer<'_> {}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut message = f.debug_struct("Message");
        message.field("topic", &self.topic).field("source", &self.source);
        message.field("seq", &self.seq).field("data", &self.data).finish()
    }
}

impl Message<'_> {
    /// The bytes, in a form that can be kept or sent to another thread. A message of 32 KiB or more
    /// from this host is as a rule not copied, but stays in its publisher's shared memory.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the message must be copied, and there is no memory for it.
    pub fn view(&self) -> Result<MessageView> {
        match self.shared_buffer() {
            Some(buffer) => Ok(MessageView::shared(buffer)),
            None => MessageView::copy_of(self.data),
        }
    }

    /// Whether the bytes lie in the publisher's shared memory, so that [`view`](Self::view) copies
    /// nothing.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.shared_buffer().is_some()
    }

    /// The application may have given its copy of the message other `data`.
    #[inline]
    fn shared_buffer(&self) -> Option<&BufferView> {
        self.buffer.0.filter(|buffer| std::ptr::eq(&buffer[..], self.data))
    }
}

/// Consecutive messages that this subscription will never get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss<'a> {
    /// The topic's name.
    pub topic: &'a str,
    /// The publishing node.
    pub source: NodeId,
    /// The sequence number of the first message lost.
    pub first: u64,
    /// The sequence number of the last message lost.
    pub last: u64,
}

/// A stream has ended. If a publisher that timed out comes back, the same stream goes on, with
/// loss events for what was missed, and ends again later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct End<'a> {
    /// The topic's name.
    pub topic: &'a str,
    /// The publishing node.
    pub source: NodeId,
    /// Only [`EndReason::Closed`] says that the stream is all that its publisher had to say.
    pub reason: EndReason,
}

impl Loss<'_> {
    /// How many messages were lost.
    pub fn count(&self) -> u64 {
        self.last - self.first + 1
    }
}

impl<'a> Event<'a> {
    /// The topic's name.
    pub fn topic(&self) -> &'a str {
        self.stream().0
    }

    /// The publishing node.
    pub fn source(&self) -> NodeId {
        self.stream().1
    }

    fn stream(&self) -> (&'a str, NodeId) {
        match *self {
            Self::Start(Start { topic, source, .. })
            | Self::Message(Message { topic, source, .. })
            | Self::Loss(Loss { topic, source, .. })
            | Self::End(End { topic, source, .. }) => (topic, source),
        }
    }
}

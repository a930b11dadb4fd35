//! What a subscriber receives.

use fanwire_proto::{EndReason, NodeId};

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

/// A whole message, borrowed from the subscription's queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

//! What a receiver delivers.

use std::fmt;
use std::net::SocketAddr;

use crate::Session;

/// One step in a session.
///
/// There is one [`Start`]. From there each number comes once and in order, as a [`Message`] or
/// inside a [`Loss`], until an [`End`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The session has been heard.
    Start(Start),
    /// The next message.
    Message(Message<'a>),
    /// Messages that could not be recovered.
    Loss(Loss),
    /// The publisher ended the session, or fell silent.
    End(End),
    /// The feed also carries this session, whose packets are ignored. Each of the first eight
    /// such names is told once.
    OtherSession(Session),
    /// This session had ended before the receiver heard it, and the receiver has no way to get
    /// any of its messages. The receiver waits for another session, unless it was told to follow
    /// this one: then nothing follows.
    AlreadyEnded(Session),
}

/// The first packet of the session has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Start {
    /// The session that the receiver follows from now on.
    pub session: Session,
    /// Where that packet came from.
    pub source: SocketAddr,
    /// The number of the first message that the receiver is owed.
    pub seq: u64,
}

/// A message, borrowed from the receiver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message<'a> {
    /// Its sequence number.
    pub seq: u64,
    /// Its bytes, of which there may be none.
    pub data: &'a [u8],
}

/// Consecutive messages that the receiver has given up on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// The sequence number of the first.
    pub first: u64,
    /// The sequence number of the last.
    pub last: u64,
}

impl Loss {
    /// How many there are.
    pub fn count(&self) -> u64 {
        (self.last - self.first).saturating_add(1)
    }
}

/// Every message known to exist has been delivered or reported lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct End {
    /// Whether more may exist.
    pub reason: EndReason,
    /// The number after the last, from which another receiver could go on.
    pub next_seq: u64,
}

/// Why a session's events stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EndReason {
    /// The publisher sent the end of session. No event follows.
    Closed,
    /// The feed fell silent, so its tail is unknown. If it comes back, the events go on.
    Timeout,
}

impl fmt::Display for EndReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Closed { "closed" } else { "timeout" })
    }
}

//! What can go wrong, each with its cause and its remedy.

use std::io;

use fanwire_proto::NameError;

use crate::SettingError;

/// The result of a Fanwire call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. It displays the cause and the remedy.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is misspelt, or has a value that cannot be used.
    #[error(transparent)]
    Setting(#[from] SettingError),

    /// A name that cannot be published to.
    #[error("{name:?} is not a topic: {cause}")]
    #[non_exhaustive]
    Topic {
        /// The name, cut short if it is very long.
        name: String,
        /// What is wrong with it.
        cause: NameError,
    },

    /// A pattern that cannot be subscribed to.
    #[error("{pattern:?} is not a pattern: {cause}")]
    #[non_exhaustive]
    Pattern {
        /// The pattern, cut short if it is very long.
        pattern: String,
        /// What is wrong with it.
        cause: NameError,
    },

    /// The interface does not exist, or cannot do what the settings ask.
    #[error("{0}")]
    Interface(String),

    /// Nothing was published, and the publisher can go on.
    #[error("a message of {size} bytes is over the limit of {limit}; {}", remedy_for_size(*.limit))]
    MessageTooLarge {
        /// The message's length.
        size: usize,
        /// [`MAX_MESSAGE`](crate::MAX_MESSAGE), or less if the setting `memory` is small.
        limit: usize,
    },

    /// The node has as many of something as it can.
    #[error("a node can have at most {limit} {what}; {remedy}")]
    #[non_exhaustive]
    Limit {
        /// What there are too many of.
        what: &'static str,
        /// How many there may be.
        limit: usize,
        /// What to do instead.
        remedy: &'static str,
    },

    /// Back-pressure: nothing was published.
    #[error("the publisher is being held back, so nothing was published; try again shortly")]
    WouldBlock,

    /// The time allowed has passed. The call had no effect.
    #[error("the time allowed has passed; try again, or allow longer")]
    TimedOut,

    /// The node has been closed or dropped.
    #[error("the node is closed; keep the Node alive for as long as its handles are in use")]
    Closed,

    /// The handle was inherited through `fork`. The parent's node is unharmed.
    #[error("the node belongs to the process that forked this one; open a new node after the fork")]
    Forked,

    /// This thread holds a [`Claim`](crate::Claim) on the node.
    #[error("this thread has a claim open on the node; commit or drop the claim first")]
    ClaimOpen,

    /// The call was made from a [`Feed`](crate::Feed)'s function, which the node is waiting for.
    #[error("a feed's function cannot wait for a node; have it only write its message")]
    InFeed,

    /// Two options that cannot be combined.
    #[error("{0}")]
    Conflict(&'static str),

    /// The operating system refused something.
    #[error("could not {action}: {cause}{}", remedy_for_io(cause))]
    #[non_exhaustive]
    Io {
        /// What was being done.
        action: String,
        /// The system's error.
        cause: io::Error,
    },
}

/// `main` and `unwrap` print this form, so it too gives the cause and the remedy.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

fn remedy_for_size(limit: usize) -> &'static str {
    if limit < crate::MAX_MESSAGE {
        "split it, or raise the setting `memory` to three times its size"
    } else {
        "split it into smaller messages"
    }
}

fn remedy_for_io(cause: &io::Error) -> &'static str {
    const EMFILE: i32 = 24;
    match cause.raw_os_error() {
        Some(EMFILE) => "; raise the limit on open files (`ulimit -n`)",
        _ => "",
    }
}

impl Error {
    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { action: action.into(), cause }
    }
}

fn shorten(name: &str) -> String {
    const SHOWN: usize = 80;
    let ellipsis = name.chars().nth(SHOWN).map(|_| '…');
    name.chars().take(SHOWN).chain(ellipsis).collect()
}

/// Checks a topic's name, as [`Node::publisher`](crate::Node::publisher) would.
pub fn check_topic(name: &str) -> Result<()> {
    fanwire_proto::check_topic(name).map_err(|cause| Error::Topic { name: shorten(name), cause })
}

/// Checks a pattern, as [`Node::subscribe`](crate::Node::subscribe) would.
pub fn check_pattern(pattern: &str) -> Result<()> {
    fanwire_proto::check_pattern(pattern)
        .map_err(|cause| Error::Pattern { pattern: shorten(pattern), cause })
}

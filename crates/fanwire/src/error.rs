//! What can go wrong, each with its cause and its remedy.

use std::io;

use fanwire_proto::limits::MAX_MESSAGE;
use fanwire_proto::{DiscoveryError, NameError};

use crate::settings::SettingError;

/// The result of a Fanwire call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. It displays the cause and the remedy.
///
/// Each call names its errors, but for four that any call on a node or its handles can give:
/// [`Forked`](Self::Forked), [`ClaimOpen`](Self::ClaimOpen), [`InCallback`](Self::InCallback) and
/// [`Io`](Self::Io).
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting of the node or of a topic is misspelt, has a value that cannot be used, or
    /// contradicts another.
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
        /// [`MAX_MESSAGE`], or less if the setting `memory` is small.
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

    /// The time allowed has passed. Nothing was published, but a request may have been acted on.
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

    /// The call was made from a [`Feed`](crate::Feed)'s function or a live object's
    /// code, which the node is waiting for.
    #[error("code that a node runs, a feed's or a live object's, cannot call or wait for a node")]
    InCallback,

    /// A request was not sent, as no responder was found.
    #[error(
        "nobody is listening for requests on {topic:?}; start a responder, and check that it has \
         the same topic, domain and network"
    )]
    #[non_exhaustive]
    NoResponders {
        /// The request's topic.
        topic: String,
    },

    /// Every responder that was sent a request has dropped it, or gone.
    #[error("the responders on {topic:?} dropped the request or went away; try again")]
    #[non_exhaustive]
    NoReply {
        /// The request's topic.
        topic: String,
    },

    /// A live object has no member, and this node was not to create it.
    #[error(
        "{name:?} has no member, and lives only while it has one; start one, and check that it \
         has the same name, domain and network"
    )]
    #[non_exhaustive]
    NoMembers {
        /// The object's name.
        name: String,
    },

    /// The node's seeds or etcd have never answered, so whom it has not found may still be there.
    #[error("this node could not look for other nodes, as {cause}")]
    #[non_exhaustive]
    Discovery {
        /// What has not answered.
        cause: DiscoveryError,
    },

    /// This node has had to leave a live object. The other members go on.
    #[error(
        "this node has left the object {name:?}, as {cause}; put that right, and bind it again"
    )]
    #[non_exhaustive]
    Left {
        /// The object's name.
        name: String,
        /// What went wrong.
        cause: String,
    },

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
    if limit < MAX_MESSAGE {
        "split it, or raise the setting `memory` to three times its size"
    } else {
        "split it into smaller messages"
    }
}

const ENOMEM: i32 = 12;

fn remedy_for_io(cause: &io::Error) -> &'static str {
    const EMFILE: i32 = 24;
    match cause.raw_os_error() {
        Some(ENOMEM) => "; give the process more memory, or ask for less at a time",
        Some(EMFILE) => "; raise the limit on open files (`ulimit -n`)",
        _ => "",
    }
}

impl Error {
    #[cold]
    pub(crate) fn no_memory(size: usize) -> Self {
        Self::out_of_memory(format!("allocate a message of {size} bytes"))
    }

    pub(crate) fn out_of_memory(action: String) -> Self {
        Self::Io { action, cause: io::Error::from_raw_os_error(ENOMEM) }
    }

    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { action: action.into(), cause }
    }
}

pub(crate) fn shorten(name: &str) -> String {
    const SHOWN: usize = 80;
    let ellipsis = name.chars().nth(SHOWN).map(|_| '…');
    name.chars().take(SHOWN).chain(ellipsis).collect()
}

fn check_unreserved(name: &str) -> Result<(), NameError> {
    if fanwire_proto::is_reserved(name) { Err(NameError::Reserved) } else { Ok(()) }
}

/// Checks a topic's name, as [`Node::publisher`](crate::Node::publisher) would.
///
/// # Errors
///
/// [`Error::Topic`].
pub fn check_topic(name: &str) -> Result<()> {
    let checked = fanwire_proto::check_topic(name).and_then(|()| check_unreserved(name));
    checked.map_err(|cause| Error::Topic { name: shorten(name), cause })
}

/// Checks a pattern, as [`Node::subscribe`](crate::Node::subscribe) would.
///
/// # Errors
///
/// [`Error::Pattern`].
pub fn check_pattern(pattern: &str) -> Result<()> {
    fanwire_proto::check_pattern(pattern)
        .and_then(|()| check_unreserved(pattern))
        .map_err(|cause| Error::Pattern { pattern: shorten(pattern), cause })
}

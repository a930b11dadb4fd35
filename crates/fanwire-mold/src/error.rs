//! What can go wrong, each with its cause and its remedy.

use std::{fmt, io};

/// The result of a call to this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. It displays the cause and the remedy.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An address, an interface or another option cannot be used.
    #[error("{0}")]
    Options(String),

    /// The message was not published, and the publisher can go on.
    #[error(
        "its {size} bytes are over the limit of {limit}, since a MoldUDP64 message must fit one \
         packet; split it, or raise `mtu` if the network allows"
    )]
    #[non_exhaustive]
    MessageTooLarge {
        /// The message's length.
        size: usize,
        /// The longest message that fits a packet.
        limit: usize,
    },

    /// The session has ended, or has used up its sequence numbers.
    #[error("the session is over; open a new one")]
    Ended,

    /// No event came in the time allowed.
    #[error("the time allowed has passed; try again, or allow longer")]
    TimedOut,

    /// The operating system refused something.
    #[error("could not {action}: {cause}")]
    #[non_exhaustive]
    Io {
        /// What was being done.
        action: String,
        /// The system's error.
        cause: io::Error,
    },
}

// `unwrap` and a `main` that returns an error show this form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}

impl Error {
    pub(crate) fn io(action: impl fmt::Display) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action: action.to_string(), cause }
    }
}

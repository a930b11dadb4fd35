//! Failures, as the exceptions of `fanwire.errors`.

use pyo3::exceptions::PySystemExit;
use pyo3::prelude::*;

use crate::lifetime::is_left_running;

macro_rules! exceptions {
    ($($name:ident,)+) => {
        $(pyo3::import_exception!(fanwire.errors, $name);)+

        /// Nothing can be imported once the interpreter is shutting down.
        pub fn import_all(py: Python<'_>) {
            $(py.get_type::<$name>();)+
        }
    };
}

exceptions! {
    ClosedError,
    ConflictError,
    DiscoveryError,
    Error,
    ForkedError,
    InvalidNameError,
    LimitError,
    LossError,
    MessageTooLargeError,
    NoMembersError,
    NoReplyError,
    NoRespondersError,
    PublisherAbortedError,
    PublisherVanishedError,
    RequestTimedOutError,
    SettingError,
    SystemFailureError,
    TimedOutError,
}

/// Made without the GIL, and cheap to test and to throw away.
#[derive(Debug)]
pub enum Failure {
    Core(fanwire::Error),
    /// The handle of this kind has been closed.
    HandleClosed(&'static str),
}

pub type Outcome<T> = Result<T, Failure>;

impl Failure {
    /// Whether trying again may succeed.
    pub fn is_delay(&self) -> bool {
        matches!(self, Self::Core(fanwire::Error::TimedOut | fanwire::Error::WouldBlock))
    }

    pub fn is_closed(&self) -> bool {
        matches!(self, Self::Core(fanwire::Error::Closed) | Self::HandleClosed(_))
    }
}

impl<E: Into<fanwire::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Core(error.into())
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Core(error) => raise(error),
            Failure::HandleClosed(kind) => {
                ClosedError::new_err(format!("the {kind} is closed, and cannot be used again"))
            }
        }
    }
}

pub fn raise<E: Into<fanwire::Error>>(error: E) -> PyErr {
    use fanwire::Error as Core;
    let error = error.into();
    let text = error.to_string();
    match error {
        Core::Setting(_) | Core::Interface(_) => SettingError::new_err(text),
        Core::Conflict(_) => ConflictError::new_err(text),
        Core::NoResponders { .. } => NoRespondersError::new_err(text),
        Core::Discovery { .. } => DiscoveryError::new_err(text),
        Core::NoMembers { .. } => NoMembersError::new_err(text),
        Core::Topic { .. } | Core::Pattern { .. } => InvalidNameError::new_err(text),
        Core::MessageTooLarge { .. } => MessageTooLargeError::new_err(text),
        Core::Limit { .. } => LimitError::new_err(text),
        Core::TimedOut | Core::WouldBlock => TimedOutError::new_err(Core::TimedOut.to_string()),
        // This ends a daemon thread without a traceback.
        Core::Closed if is_left_running() => PySystemExit::new_err(()),
        Core::Closed => ClosedError::new_err(
            "the node is closed; use it and its handles inside its `with` block, or open another",
        ),
        Core::Forked => ForkedError::new_err(text),
        Core::Io { cause, .. } => match cause.raw_os_error() {
            Some(number) => SystemFailureError::new_err((number, text)),
            None => SystemFailureError::new_err(text),
        },
        _ => Error::new_err(text),
    }
}

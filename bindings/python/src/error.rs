//! Failures, as the exceptions of `fanwire.errors`.

use pyo3::exceptions::PySystemExit;
use pyo3::prelude::*;

use crate::lifetime::is_abandoned_thread;

macro_rules! exceptions {
    ($($name:ident,)+) => {
        $(pyo3::import_exception!(fanwire.errors, $name);)+

        /// Imports every exception at start-up, as nothing can be imported once the interpreter is
        /// shutting down.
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

/// An error that is made without the GIL, and is cheap to test and to throw away.
#[derive(Debug)]
pub enum CallError {
    Core(fanwire::Error),
    /// The handle of this kind has been closed.
    HandleClosed(&'static str),
}

pub type CallResult<T> = Result<T, CallError>;

impl CallError {
    /// Whether trying again may succeed.
    pub fn is_delay(&self) -> bool {
        matches!(self, Self::Core(fanwire::Error::TimedOut | fanwire::Error::WouldBlock))
    }

    pub fn is_closed(&self) -> bool {
        matches!(self, Self::Core(fanwire::Error::Closed) | Self::HandleClosed(_))
    }
}

impl<E: Into<fanwire::Error>> From<E> for CallError {
    fn from(error: E) -> Self {
        Self::Core(error.into())
    }
}

impl From<CallError> for PyErr {
    fn from(failure: CallError) -> Self {
        match failure {
            CallError::Core(error) => raise(error),
            CallError::HandleClosed(kind) => {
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
        Core::Closed if is_abandoned_thread() => PySystemExit::new_err(()),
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

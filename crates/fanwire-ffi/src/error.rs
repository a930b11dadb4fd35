//! Errors as a code and a message, and the boundary at which panics stop.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ffi::c_char;
use std::fmt::Display;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fanwire::{Error, SettingError};

/// How a call ended. After a failure, `fanwire_last_error` has the cause and the remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum Status {
    /// It succeeded.
    Ok = 0,
    /// The time allowed has passed, which for a timeout of 0 means that it would have had to wait.
    TimedOut = -1,
    /// The handle or its node has been closed.
    Closed = -2,
    /// A null pointer, a handle of another kind, a bad name, or options that cannot be combined.
    Argument = -3,
    /// A setting is misspelt, or has a value that cannot be used.
    Setting = -4,
    /// The interface does not exist, or cannot do what the settings ask.
    Interface = -5,
    /// The message is over the limit.
    TooLarge = -6,
    /// There are as many of something as there can be.
    Limit = -7,
    /// Another thread is using the handle, or the call is not allowed inside this callback.
    InUse = -8,
    /// The handle was inherited through `fork`.
    Forked = -9,
    /// The operating system refused something.
    System = -10,
    /// A fault in Fanwire. Close the node.
    Internal = -11,
    /// A request was not sent, as no responder was found.
    NoResponders = -12,
    /// Every responder has dropped the request, gone, or already replied.
    NoReply = -13,
    /// A map has no member, and this node was not to begin it.
    NoMembers = -14,
    /// This node has had to leave a map. The other members go on.
    Left = -15,
    /// Nobody was found, but the node's seeds or etcd have never answered.
    Discovery = -16,
}

/// Why a call failed. It is boxed so that a result fits in registers. A timeout is common, and
/// allocates nothing.
#[derive(Debug)]
pub enum CallError {
    TimedOut,
    Other(Box<(Status, Cow<'static, str>)>),
}

pub type Result<T, E = CallError> = std::result::Result<T, E>;

impl CallError {
    #[cold]
    pub fn new(status: Status, message: impl Into<Cow<'static, str>>) -> Self {
        Self::Other(Box::new((status, message.into())))
    }

    #[cold]
    pub fn argument(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Status::Argument, message)
    }

    pub fn status(&self) -> Status {
        match self {
            Self::TimedOut => Status::TimedOut,
            Self::Other(parts) => parts.0,
        }
    }

    /// Makes this the thread's last error.
    #[cold]
    fn record(self) -> Status {
        match &self {
            Self::TimedOut => set_last_error(Error::TimedOut),
            Self::Other(parts) => set_last_error(&parts.1),
        }
        self.status()
    }
}

impl From<Error> for CallError {
    #[cold]
    fn from(error: Error) -> Self {
        let status = match error {
            Error::WouldBlock | Error::TimedOut => return Self::TimedOut,
            Error::Closed => {
                return Self::new(Status::Closed, "the node is closed; open a new one");
            }
            Error::Setting(_) => Status::Setting,
            Error::Interface(_) => Status::Interface,
            Error::MessageTooLarge { .. } => Status::TooLarge,
            Error::Limit { .. } => Status::Limit,
            Error::ClaimOpen | Error::InCallback => Status::InUse,
            Error::Forked => Status::Forked,
            Error::Io { .. } => Status::System,
            Error::NoResponders { .. } => Status::NoResponders,
            Error::NoReply { .. } => Status::NoReply,
            Error::NoMembers { .. } => Status::NoMembers,
            Error::Left { .. } => Status::Left,
            Error::Discovery { .. } => Status::Discovery,
            _ => Status::Argument,
        };
        Self::new(status, error.to_string())
    }
}

impl From<SettingError> for CallError {
    fn from(error: SettingError) -> Self {
        Error::Setting(error).into()
    }
}

// The text is empty, or ends with a NUL. It is gone while the thread's destructors run, and they
// may still call the library.
thread_local!(static LAST_ERROR: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });

fn set_last_error(message: impl Display) {
    let _ = LAST_ERROR.try_with(|text| {
        let mut text = text.borrow_mut();
        text.clear();
        write!(text, "{message}\0")
    });
}

/// A C string that lasts until this thread's next failure.
pub fn last_error() -> *const c_char {
    let text = LAST_ERROR.try_with(|text| {
        let text = text.borrow();
        (!text.is_empty()).then(|| text.as_ptr().cast())
    });
    text.ok().flatten().unwrap_or(c"".as_ptr())
}

/// Wraps the body of every entry point: stops panics, and records an error for `last_error`.
#[inline(always)]
pub fn catch_errors<T>(work: impl FnOnce() -> Result<T>) -> Result<T, Status> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked).map_err(CallError::record)
}

#[cold]
fn panicked<T>(payload: Box<dyn std::any::Any + Send>) -> Result<T> {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    let message = format!("Fanwire has a fault ({text}); close the node, and please report it");
    Err(CallError::new(Status::Internal, message))
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    #[test]
    fn a_panic_becomes_a_code_and_a_message() {
        assert_eq!(catch_errors::<()>(|| panic!("broken {}", 7)), Err(Status::Internal));
        // SAFETY: it is a C string, and no failure comes before its last use.
        let message = unsafe { CStr::from_ptr(last_error()) };
        assert!(message.to_str().unwrap().contains("broken 7"));
    }
}

//! How a command ends, and the exit code that scripts see.

use std::fmt::{self, Display};
use std::process::ExitCode;

/// The end of a run that worked. The command has already said what there is to say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Exit 0: done, and nothing was lost.
    Done,
    /// Exit 3: messages were lost, a publisher vanished or aborted, a subscriber was left behind,
    /// or a signal came before the job was done.
    Lost,
    /// Exit 4.
    TimedOut,
}

impl Outcome {
    pub fn exit_code(self) -> ExitCode {
        ExitCode::from(match self {
            Outcome::Done => 0,
            Outcome::Lost => 3,
            Outcome::TimedOut => 4,
        })
    }
}

/// An error for `main` to print. Its message gives the cause and the remedy.
#[derive(Debug)]
pub struct Failure {
    code: u8,
    message: String,
}

impl Failure {
    /// Exit 1: something went wrong.
    pub fn error(message: impl Display) -> Self {
        Self { code: 1, message: message.to_string() }
    }

    /// Exit 2: the arguments or settings are wrong.
    pub fn usage(message: impl Display) -> Self {
        Self { code: 2, message: message.to_string() }
    }

    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(self.code)
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<fanwire::Error> for Failure {
    fn from(error: fanwire::Error) -> Self {
        use fanwire::Error::{Conflict, Interface, Pattern, Setting, Topic};
        match error {
            Setting { .. } | Topic { .. } | Pattern { .. } | Interface { .. } | Conflict(_) => {
                Self::usage(error)
            }
            _ => Self::error(error),
        }
    }
}

impl From<fanwire::SettingError> for Failure {
    fn from(error: fanwire::SettingError) -> Self {
        Self::usage(error)
    }
}

impl From<fanwire_mold::Error> for Failure {
    fn from(error: fanwire_mold::Error) -> Self {
        match error {
            fanwire_mold::Error::Options(_) => Self::usage(error),
            _ => Self::error(error),
        }
    }
}

impl From<fanwire_bench::Error> for Failure {
    fn from(error: fanwire_bench::Error) -> Self {
        use fanwire_bench::Error;
        match error {
            Error::Node(error) => error.into(),
            // A child has this process's settings, so its usage error is this process's too.
            Error::ChildFailed { exit_code: Some(2), reason } => {
                Self::usage(reason.trim_start_matches("fanwire: "))
            }
            Error::TooLarge(_)
            | Error::TooSmallToTime(_)
            | Error::TooSmallToNumber(_)
            | Error::InFlight(_)
            | Error::Topics(_)
            | Error::Audiences { .. }
            | Error::BeyondDatagram { .. }
            | Error::RawTransport(_)
            | Error::RawInjectedLoss
            | Error::Rate(_)
            | Error::WakeRate { .. }
            | Error::NothingToMeasure
            | Error::NoSuchCpu { .. } => Self::usage(error),
            _ => Self::error(error),
        }
    }
}

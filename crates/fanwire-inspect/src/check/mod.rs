//! The result of one check: what was measured, why it matters, and what to do. This module uses no
//! other of the crate.

mod details;
mod fix;

use std::fmt::Display;

use serde::Serialize;
use serde_json::Value;

pub use details::Details;
pub(crate) use details::{DroppingSocket, Measurements};
pub(crate) use fix::{Fix, shell_name, sysctl_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// The fault costs speed, or did harm in the past.
    Warn,
    /// The fault loses or blocks messages at present.
    Fail,
    /// The value could not be read.
    Unknown,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warn => "warn",
            Self::Fail => "fail",
            Self::Unknown => "unknown",
        }
    }
}

/// The result of a check. Its texts may quote a report or the network, so escape them before
/// showing them.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub id: &'static str,
    pub status: Status,
    /// The main measurement, or null if there is none.
    pub value: Value,
    pub measured: String,
    pub why: &'static str,
    /// Lines for a root shell, in which advice is a comment. Every warning and failure has them.
    pub fix: Option<String>,
    pub details: Details,
}

impl Check {
    pub(crate) fn with(mut self, measurements: Measurements) -> Self {
        self.details.measurements = Some(measurements);
        self
    }

    /// Says how to get a reading that is unknown.
    pub(crate) fn read_by(self, fix: Fix) -> Self {
        Self { fix: Some(fix.into_script()), ..self }
    }
}

/// A check's id and its explanation, which all its results share.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rule {
    pub id: &'static str,
    pub why: &'static str,
}

impl Rule {
    pub fn ok(self, value: impl Into<Value>, measured: impl Display) -> Check {
        self.check(Status::Ok, value.into(), measured)
    }

    pub fn unknown(self, reason: impl Display) -> Check {
        self.check(Status::Unknown, Value::Null, reason)
    }

    pub fn warn(self, value: impl Into<Value>, measured: impl Display, fix: Fix) -> Check {
        self.fault(false, value, measured, fix)
    }

    pub fn fail(self, value: impl Into<Value>, measured: impl Display, fix: Fix) -> Check {
        self.fault(true, value, measured, fix)
    }

    /// A failure if `fails`, and else a warning.
    pub fn fault(
        self,
        fails: bool,
        value: impl Into<Value>,
        measured: impl Display,
        fix: Fix,
    ) -> Check {
        let status = if fails { Status::Fail } else { Status::Warn };
        Check { fix: Some(fix.into_script()), ..self.check(status, value.into(), measured) }
    }

    fn check(self, status: Status, value: Value, measured: impl Display) -> Check {
        let Self { id, why } = self;
        let measured = measured.to_string();
        Check { id, status, value, measured, why, fix: None, details: Details::default() }
    }
}

/// A share as a percentage, to three digits.
pub(crate) fn percentage(part: u64, whole: u64) -> f64 {
    let exact = 100.0 * part as f64 / whole.max(1) as f64;
    format!("{exact:.2e}").parse().unwrap_or(exact)
}

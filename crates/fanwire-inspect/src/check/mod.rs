//! One finding: what was measured, why it matters, and what to do.

pub(crate) mod fix;

use std::fmt::Display;

use serde_json::{Value, json};

use self::fix::Fix;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok,
    /// It costs speed, or did harm in the past.
    Warn,
    /// It loses or blocks messages now.
    Fail,
    /// It could not be read.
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

/// Its texts may quote a report or the network, so escape them before showing them.
#[derive(Clone, Debug)]
pub struct Check {
    pub id: &'static str,
    pub status: Status,
    /// The main figure, or null if there is none.
    pub value: Value,
    pub measured: String,
    pub why: &'static str,
    /// Lines for a root shell, in which advice is a comment. Every warning and failure has them.
    pub fix: Option<String>,
    /// The other figures, as an object.
    pub details: Value,
}

impl Check {
    pub fn to_json(&self) -> Value {
        json!({
            "id": self.id,
            "status": self.status.name(),
            "value": self.value,
            "measured": self.measured,
            "why": self.why,
            "fix": self.fix,
            "details": self.details,
        })
    }

    /// Adds the members of a JSON object to the details.
    pub(crate) fn with(mut self, details: Value) -> Self {
        if let (Value::Object(all), Value::Object(more)) = (&mut self.details, details) {
            all.extend(more);
        }
        self
    }

    /// Says how to get a reading that is unknown.
    pub(crate) fn read_by(self, fix: Fix) -> Self {
        Self { fix: Some(fix.into_script()), ..self }
    }
}

/// What all the findings of one check share.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rule {
    pub id: &'static str,
    pub why: &'static str,
}

impl Rule {
    pub fn ok(self, value: impl Into<Value>, measured: impl Display) -> Check {
        self.finding(Status::Ok, value.into(), measured)
    }

    pub fn unknown(self, reason: impl Display) -> Check {
        self.finding(Status::Unknown, Value::Null, reason)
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
        Check { fix: Some(fix.into_script()), ..self.finding(status, value.into(), measured) }
    }

    fn finding(self, status: Status, value: Value, measured: impl Display) -> Check {
        let Self { id, why } = self;
        let measured = measured.to_string();
        Check { id, status, value, measured, why, fix: None, details: json!({}) }
    }
}

/// A share as a percentage, to three digits.
pub(crate) fn percent(part: u64, whole: u64) -> f64 {
    let exact = 100.0 * part as f64 / whole.max(1) as f64;
    format!("{exact:.2e}").parse().unwrap_or(exact)
}

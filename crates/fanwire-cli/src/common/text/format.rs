//! A result in its two forms, and figures written for a person.

use std::fmt::{Display, Write as _};
use std::time::Duration;

use indicatif::HumanCount;
use serde_json::{Map, Value};

use crate::common::io::stdio;
use crate::common::outcome::Failure;

/// Labelled lines for a person, and the same facts as one JSON object.
#[derive(Debug, Default)]
pub struct Report {
    text: String,
    fields: Map<String, Value>,
}

impl Report {
    pub fn line(&mut self, label: &str, text: impl Display) {
        let _ = writeln!(self.text, "{label:<11} {text}");
    }

    /// Adds the members of a JSON object.
    pub fn fields(&mut self, object: Value) {
        if let Value::Object(members) = object {
            self.fields.extend(members);
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn into_json(self) -> Value {
        Value::Object(self.fields)
    }

    pub fn print(self, json: bool) -> Result<(), Failure> {
        stdio::print(&if json { format!("{}\n", self.into_json()) } else { self.text })
    }
}

/// Whether a run came near enough to its rate, if it had one, to need no remark.
pub fn kept_up(reached: f64, wanted: Option<u64>) -> bool {
    wanted.is_none_or(|wanted| reached >= 0.95 * wanted as f64)
}

/// "1 message", "1,500 messages".
pub fn many(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// "48,500", "2.41 M".
pub fn rate(per_second: f64) -> String {
    match per_second {
        ..100.0 => three_digits(per_second),
        ..999_999.5 => HumanCount(per_second.round() as u64).to_string(),
        _ => format!("{} M", three_digits(per_second / 1e6)),
    }
}

pub fn bytes(count: f64) -> String {
    scaled(count, &["B", "kB", "MB", "GB", "TB"])
}

pub fn nanoseconds(count: u64) -> String {
    scaled(count as f64, &["ns", "µs", "ms", "s"])
}

pub fn time(duration: Duration) -> String {
    nanoseconds(duration.as_nanos().try_into().unwrap_or(u64::MAX))
}

pub fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= 1000.0;
        unit += 1;
    }
    let digits = if unit == 0 { format!("{value:.0}") } else { three_digits(value) };
    format!("{digits} {}", units[unit])
}

fn three_digits(value: f64) -> String {
    let decimals = match value {
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_have_three_digits_and_the_nearest_unit() {
        let times = [0, 999, 1000, 21_449, 999_600, 7_200_000_000_000].map(nanoseconds);
        assert_eq!(times, ["0 ns", "999 ns", "1.00 µs", "21.4 µs", "1.00 ms", "7200 s"]);
        assert_eq!([0.5, 48_500.2, 999_999.9].map(rate), ["0.50", "48,500", "1.00 M"]);
        assert_eq!(bytes(27_640_000.0), "27.6 MB");
    }
}

//! Values with units, as people write them: `250us`, `4 MiB`, `500k`, `100Mbit`, `2%`.
//!
//! Arithmetic is exact, and whatever could be read in two ways is refused.
//!
//! This module is for Fanwire's own command and bindings, and makes no promise of stability.

use std::time::Duration;

/// Why a value could not be read. It displays the cause and what to write instead.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}; write {expected}")]
pub struct UnitError {
    cause: Cause,
    expected: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum Cause {
    #[error("it is empty")]
    Empty,
    #[error("it is negative")]
    Negative,
    #[error("it does not start with a number")]
    NoNumber,
    #[error("a comma could mark either thousands or a fraction")]
    Comma,
    #[error("it has more than one number")]
    SeveralNumbers,
    #[error("it has no unit")]
    NoUnit,
    #[error("the unit {0:?} is not known")]
    UnknownUnit(String),
    #[error("the unit {0:?} could mean bits or bytes")]
    BitsOrBytes(String),
    #[error("it is not a whole number")]
    Fraction,
    #[error("it is too small to tell from 0")]
    TooSmall,
    #[error("it is too large")]
    TooLarge,
}

const SECOND: u64 = 1_000_000_000;

/// Nanoseconds in each unit of time, largest first. The first spelling is the one printed.
const TIME_UNITS: [(u64, &[&str]); 7] = [
    (86_400 * SECOND, &["d", "day", "days"]),
    (3600 * SECOND, &["h", "hr", "hrs", "hour", "hours"]),
    (60 * SECOND, &["min", "m", "mins", "minute", "minutes"]),
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (1_000_000, &["ms", "msec", "millisecond", "milliseconds"]),
    // The micro sign and the Greek letter mu look alike, and keyboards give either.
    (1000, &["us", "\u{b5}s", "\u{3bc}s", "usec", "microsecond", "microseconds"]),
    (1, &["ns", "nsec", "nanosecond", "nanoseconds"]),
];

/// Reads a time such as `250us`, `1.5s` or `2 min`. Only 0 may go without a unit.
pub fn parse_duration(text: &str) -> Result<Duration, UnitError> {
    let nanos = Quantity::split(text).and_then(|quantity| {
        let unit = quantity.unit.to_lowercase();
        let known = TIME_UNITS.iter().find(|(_, names)| names.contains(&unit.as_str()));
        quantity.scale(known.map(|(nanos, _)| *nanos))
    });
    nanos.map(Duration::from_nanos).map_err(expecting("a time such as 250us, 20ms, 1.5s or 2min"))
}

/// Reads a number of bytes such as `1500`, `4MiB` or `500k`. `k`, `M` and `G` are powers of
/// 1000; `Ki`, `Mi` and `Gi` are powers of 1024.
pub fn parse_size(text: &str) -> Result<u64, UnitError> {
    let bytes = Quantity::split(text).and_then(|quantity| {
        let unit = quantity.unit.to_lowercase();
        let prefix = strip_any(&unit, &["bytes", "byte", "b"]).unwrap_or(&unit);
        quantity.scale(multiplier(prefix))
    });
    bytes.map_err(expecting("a size such as 1500, 64KiB or 4MiB"))
}

/// Reads a count such as `20000`, `20_000`, `500k` or `1.5M`.
pub fn parse_count(text: &str) -> Result<u64, UnitError> {
    let count = Quantity::split(text).and_then(|quantity| {
        let factor = multiplier(&quantity.unit.to_lowercase());
        let count = quantity.scale(factor)?;
        let exact = factor.is_some_and(|factor| quantity.is_whole_times(factor));
        if exact { Ok(count) } else { Err(Cause::Fraction) }
    });
    count.map_err(expecting("a count such as 100, 500k or 1.5M"))
}

/// Reads a rate such as `100Mbit`, `1Gbit/s` or `10MB/s`, as bits a second.
pub fn parse_bit_rate(text: &str) -> Result<u64, UnitError> {
    let bits = Quantity::split(text).and_then(|quantity| {
        let factor = bits_in(quantity.unit)?;
        quantity.scale(factor)
    });
    bits.map_err(expecting("a rate such as 100Mbit, 1Gbit/s or 10MB/s"))
}

/// Reads a percentage as a fraction: `2%` is 0.02. Only 0 may go without the sign.
pub fn parse_percent(text: &str) -> Result<f64, UnitError> {
    const PARTS_IN_A_PERCENT: u64 = 1_000_000_000;
    let parts = Quantity::split(text)
        .and_then(|quantity| quantity.scale((quantity.unit == "%").then_some(PARTS_IN_A_PERCENT)));
    parts
        .map(|parts| parts as f64 / (100 * PARTS_IN_A_PERCENT) as f64)
        .map_err(expecting("a percentage such as 2% or 0.5%"))
}

/// A time in the largest unit that holds it exactly.
pub(crate) fn format_duration(time: Duration) -> String {
    let nanos = time.as_nanos();
    let exact = TIME_UNITS.iter().find(|(unit, _)| nanos.is_multiple_of(u128::from(*unit)));
    match exact {
        Some((unit, names)) if nanos > 0 => format!("{}{}", nanos / u128::from(*unit), names[0]),
        _ => "0s".to_owned(),
    }
}

/// A size in the largest binary unit that holds it exactly.
pub(crate) fn format_size(bytes: u64) -> String {
    let exact = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")]
        .into_iter()
        .find(|(shift, _)| bytes > 0 && bytes.trailing_zeros() >= *shift);
    exact.map_or_else(|| bytes.to_string(), |(shift, unit)| format!("{}{unit}", bytes >> shift))
}

/// A fraction as a percentage, to the precision that [`parse_percent`] reads.
pub fn format_percent(fraction: f64) -> String {
    let digits = format!("{:.9}", fraction * 100.0);
    format!("{}%", digits.trim_end_matches('0').trim_end_matches('.'))
}

/// "1 message", "2 messages".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn expecting(expected: &'static str) -> impl Fn(Cause) -> UnitError {
    move |cause| UnitError { cause, expected }
}

fn strip_any<'a>(text: &'a str, suffixes: &[&str]) -> Option<&'a str> {
    suffixes.iter().find_map(|suffix| text.strip_suffix(suffix))
}

fn multiplier(lowercase_prefix: &str) -> Option<u64> {
    Some(match lowercase_prefix {
        "" => 1,
        "k" => 1000,
        "m" => 1_000_000,
        "g" => 1_000_000_000,
        "t" => 1_000_000_000_000,
        "ki" => 1 << 10,
        "mi" => 1 << 20,
        "gi" => 1 << 30,
        "ti" => 1 << 40,
        _ => return None,
    })
}

/// Bits a second in a unit of rate. `Mb` and `mb` are written for both bits and bytes, so only
/// `bit`, `bps` and a capital `B` are taken.
fn bits_in(unit: &str) -> Result<Option<u64>, Cause> {
    let amount = strip_any(unit, &["/s", "/S", "/sec"]).unwrap_or(unit);
    let lowercase = amount.to_lowercase();
    let (prefix, bits) = if let Some(prefix) = strip_any(amount, &["Bps", "B"]) {
        (prefix.to_lowercase(), 8)
    } else if let Some(prefix) = strip_any(&lowercase, &["bits", "bit", "bps"]) {
        (prefix.to_owned(), 1)
    } else if !unit.is_empty() && multiplier(lowercase.trim_end_matches('b')).is_some() {
        return Err(Cause::BitsOrBytes(unit.to_owned()));
    } else {
        return Ok(None);
    };
    Ok(multiplier(&prefix).map(|multiplier| multiplier * bits))
}

/// A decimal number, held as `digits / divisor`, and the text after it.
struct Quantity<'a> {
    digits: u128,
    divisor: u128,
    unit: &'a str,
}

impl<'a> Quantity<'a> {
    fn split(text: &'a str) -> Result<Self, Cause> {
        let text = text.trim();
        let end = text.find(|c| !matches!(c, '0'..='9' | '.' | '_')).unwrap_or(text.len());
        let (number, unit) = (&text[..end], text[end..].trim_start());
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if text.is_empty() {
            return Err(Cause::Empty);
        } else if text.starts_with('-') {
            return Err(Cause::Negative);
        } else if !number.contains(|c: char| c.is_ascii_digit()) {
            return Err(Cause::NoNumber);
        } else if unit.starts_with(',') {
            return Err(Cause::Comma);
        } else if fraction.contains('.') || unit.contains(|c: char| c.is_ascii_digit()) {
            return Err(Cause::SeveralNumbers);
        }
        let places = fraction.bytes().filter(u8::is_ascii_digit).count();
        let digits = (whole.chars().chain(fraction.chars()).filter_map(|c| c.to_digit(10)))
            .try_fold(0u128, |sum, digit| sum.checked_mul(10)?.checked_add(digit.into()));
        let divisor = u32::try_from(places).ok().and_then(|places| 10u128.checked_pow(places));
        let (digits, divisor) = digits.zip(divisor).ok_or(Cause::TooLarge)?;
        Ok(Self { digits, divisor, unit })
    }

    /// The number times its unit's factor, rounded down. `None` is a unit that is not known.
    fn scale(&self, factor: Option<u64>) -> Result<u64, Cause> {
        let factor = match factor {
            // Much of the world writes a thousand as 1.000.
            Some(1) if self.unit.is_empty() && self.divisor > 1 => return Err(Cause::Fraction),
            Some(factor) => factor,
            None if !self.unit.is_empty() => return Err(Cause::UnknownUnit(self.unit.to_owned())),
            None if self.digits == 0 => return Ok(0),
            None => return Err(Cause::NoUnit),
        };
        let product = self.digits.checked_mul(factor.into()).ok_or(Cause::TooLarge)?;
        match u64::try_from(product / self.divisor) {
            Ok(0) if self.digits > 0 => Err(Cause::TooSmall),
            Ok(value) => Ok(value),
            Err(_) => Err(Cause::TooLarge),
        }
    }

    fn is_whole_times(&self, factor: u64) -> bool {
        self.digits.checked_mul(factor.into()).is_some_and(|all| all.is_multiple_of(self.divisor))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn cause<T: std::fmt::Debug>(result: Result<T, UnitError>) -> Cause {
        result.unwrap_err().cause
    }

    #[test]
    fn times_are_read_in_every_usual_spelling() {
        for (text, micros) in [
            ("250us", 250),
            ("50\u{b5}s", 50),
            ("50\u{3bc}s", 50),
            ("1.5s", 1_500_000),
            (".5 S", 500_000),
            (" 2\u{a0}min ", 120_000_000),
            ("20MS", 20_000),
            ("0", 0),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_micros(micros)), "{text}");
        }
    }

    #[test]
    fn sizes_tell_decimal_prefixes_from_binary_ones() {
        for (text, bytes) in [
            ("1500", 1500),
            ("32B", 32),
            ("4MiB", 4 << 20),
            ("4 mib", 4 << 20),
            ("1.5Ki", 1536),
            ("500k", 500_000),
            ("4MB", 4_000_000),
        ] {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
    }

    #[test]
    fn counts_are_whole() {
        assert_eq!(parse_count("1.5M"), Ok(1_500_000));
        assert_eq!(parse_count("20_000"), Ok(20_000));
        assert_eq!(parse_count("18446744073709551615"), Ok(u64::MAX));
        assert_eq!(cause(parse_count("18446744073709551616")), Cause::TooLarge);
        assert_eq!(cause(parse_count("1.0005k")), Cause::Fraction);
    }

    #[test]
    fn rates_come_out_in_bits() {
        for text in ["80Mbit", "80mbit", "80 Mbit/s", "80Mbps", "0.08Gbit/s", "10MB/s", "10MBps"] {
            assert_eq!(parse_bit_rate(text), Ok(80_000_000), "{text}");
        }
    }

    #[test]
    fn percentages_become_fractions() {
        assert_eq!(parse_percent("2%"), Ok(0.02));
        assert_eq!(parse_percent("0.1 %"), Ok(0.001));
        assert_eq!(parse_percent("0"), Ok(0.0));
    }

    #[test]
    fn what_could_be_read_in_two_ways_is_refused() {
        assert_eq!(cause(parse_duration("5")), Cause::NoUnit);
        assert_eq!(cause(parse_percent("0.02")), Cause::NoUnit);
        assert_eq!(cause(parse_bit_rate("100")), Cause::NoUnit);
        assert_eq!(cause(parse_duration("1,5s")), Cause::Comma);
        assert_eq!(cause(parse_count("1.000")), Cause::Fraction);
        assert_eq!(cause(parse_count("1 000")), Cause::SeveralNumbers);
        assert_eq!(cause(parse_duration("0.1ns")), Cause::TooSmall);
        for text in ["100M", "100mb/s"] {
            assert!(matches!(cause(parse_bit_rate(text)), Cause::BitsOrBytes(_)), "{text}");
        }
    }

    #[test]
    fn an_error_gives_the_cause_and_an_example() {
        assert_eq!(
            parse_size("4 pages").unwrap_err().to_string(),
            "the unit \"pages\" is not known; write a size such as 1500, 64KiB or 4MiB"
        );
    }

    proptest! {
        #[test]
        fn what_is_printed_reads_back(number: u64, shift in 0u32..64, parts in 0u32..1_000_000) {
            for number in [number >> shift, number << shift] {
                let time = Duration::from_nanos(number);
                prop_assert_eq!(parse_duration(&format_duration(time)), Ok(time));
                prop_assert_eq!(parse_size(&format_size(number)), Ok(number));
            }
            let share = f64::from(parts) / 1e6;
            prop_assert_eq!(parse_percent(&format_percent(share)), Ok(share));
        }

        #[test]
        fn a_unit_of_another_kind_is_refused_whatever_the_number(number in "[0-9._]{0,50}") {
            let with = |unit| format!("{number}{unit}");
            prop_assert!(parse_duration(&with("MiB")).is_err());
            prop_assert!(parse_size(&with("us")).is_err());
            prop_assert!(parse_count(&with("%")).is_err());
            prop_assert!(parse_bit_rate(&with("h")).is_err());
            prop_assert!(parse_percent(&with("Gbit")).is_err());
        }
    }
}

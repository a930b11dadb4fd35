//! Numbers with their units.

use std::fmt::Display;
use std::time::Duration;

const TIME_UNITS: [&str; 4] = ["ns", "µs", "ms", "s"];

/// "1,500".
pub fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

/// "1 message", "1,500 messages". This is for reports; a diagnostic takes
/// [`counted`](super::counted), whose digits can be pasted into a flag.
pub fn quantity(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// "0.50", "48,500", "2.41 M".
pub fn rate(per_second: f64) -> String {
    match per_second {
        ..100.0 => three_digits(per_second),
        ..999_999.5 => grouped(per_second.round() as u64),
        _ => format!("{} M", three_digits(per_second / 1e6)),
    }
}

/// A count in at most five characters, for a narrow column: "7", "48.5k".
pub fn compact(count: f64) -> String {
    scaled(count, &["", "k", "M", "G", "T", "P", "E"]).replace(' ', "")
}

/// As [`compact`], with a decimal for a small rate: "0", "0.5", "48.5k".
pub fn compact_rate(per_second: f64) -> String {
    match per_second {
        0.0 => "0".into(),
        ..9.95 => format!("{per_second:.1}"),
        _ => compact(per_second),
    }
}

/// A share from 0 to 1: "0%", "<0.1%", "0.4%", "25%".
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 0.0 && percent < 0.05 => "<0.1%".into(),
        percent => format!("{}%", compact_rate(percent)),
    }
}

/// A round number, without the noise of binary fractions: "0.6", "20".
pub fn decimal(value: f64) -> String {
    ((value * 1e9).round() / 1e9).to_string()
}

/// "27.6 MB".
pub fn bytes(count: f64) -> String {
    scaled(count, &["B", "kB", "MB", "GB", "TB"])
}

/// "100 Mbit/s".
pub fn bit_rate(bits_per_second: f64) -> String {
    scaled(bits_per_second, &["bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"])
}

/// "21.4 µs".
pub fn nanoseconds(count: u64) -> String {
    scaled(count as f64, &TIME_UNITS)
}

pub fn time(duration: Duration) -> String {
    nanoseconds(duration.as_nanos().try_into().unwrap_or(u64::MAX))
}

/// The unit in which this many nanoseconds would be shown: its nanoseconds, and its name.
pub fn time_unit(nanos: f64) -> (f64, &'static str) {
    let power = power_of_1000(nanos, TIME_UNITS.len());
    (1000_f64.powi(power as i32), TIME_UNITS[power])
}

/// The items that are `shown`, out of `total`: "a, b", or "a, b and 3 more".
pub fn list_some(shown: impl IntoIterator<Item: Display>, total: u64, separator: &str) -> String {
    let shown: Vec<_> = shown.into_iter().map(|item| item.to_string()).collect();
    match total.saturating_sub(shown.len() as u64) {
        0 => shown.join(separator),
        more => format!("{} and {} more", shown.join(separator), grouped(more)),
    }
}

/// The value in whichever of `units` leaves it three digits. Each unit is 1000 times the unit
/// before.
fn scaled(value: f64, units: &[&str]) -> String {
    match power_of_1000(value, units.len()) {
        0 => format!("{value:.0} {}", units[0]),
        power => format!("{} {}", three_digits(value / 1000_f64.powi(power as i32)), units[power]),
    }
}

fn power_of_1000(value: f64, units: usize) -> usize {
    (0..units - 1).take_while(|&power| value >= 999.5 * 1000_f64.powi(power as i32)).count()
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
    fn numbers_have_three_digits_and_the_nearest_unit() {
        let times = [0, 999, 1000, 21_449, 999_600, 7_200_000_000_000].map(nanoseconds);
        assert_eq!(times, ["0 ns", "999 ns", "1.00 µs", "21.4 µs", "1.00 ms", "7200 s"]);
        assert_eq!([0.5, 48_500.2, 999_999.9].map(rate), ["0.50", "48,500", "1.00 M"]);
        assert_eq!([bytes(27_640_000.0), bit_rate(1e8)], ["27.6 MB", "100 Mbit/s"]);
        assert_eq!([0, 999, 1_002_030].map(grouped), ["0", "999", "1,002,030"]);
    }

    #[test]
    fn compact_numbers_stay_within_five_characters() {
        let rates = [0.0, 0.52, 9.96, 999.6, 48_512.0, 6.3e6, u64::MAX as f64].map(compact_rate);
        assert_eq!(rates, ["0", "0.5", "10", "1.00k", "48.5k", "6.30M", "18.4E"]);
        let shares = [0.0, 0.0001, 0.004, 0.25, 1.0].map(percent);
        assert_eq!(shares, ["0%", "<0.1%", "0.4%", "25%", "100%"]);
    }
}

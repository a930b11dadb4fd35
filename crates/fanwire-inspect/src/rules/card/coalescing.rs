//! Interrupt coalescing: how long a card sits on a frame before it tells the kernel.

use super::QueryResult;
use crate::Check;
use crate::check::Fix;
use crate::check::{Measurements, Rule};

/// A wait of this many microseconds is lost among a host's other delays.
const NEGLIGIBLE: u64 = 5;

pub(crate) const RULE: Rule = Rule {
    id: "coalescing",
    why: "The card delays its interrupt to collect frames. That saves CPU under load, but a lone \
          message waits for the timer: often 50 µs at each end of a round trip.",
};

/// Intel's older drivers show adaptive coalescing as off, and take these values of `rx-usecs` as
/// codes for it. Without a driver's name, the common codes are assumed.
fn is_dynamic_code(driver: Option<&str>, usecs: u64) -> bool {
    match driver {
        Some("e1000" | "e1000e") => matches!(usecs, 1 | 3 | 4),
        Some("igb" | "igbvf" | "igc") | None => matches!(usecs, 1 | 3),
        Some("ixgbe" | "ixgbevf") => usecs == 1,
        Some(_) => false,
    }
}

pub(crate) fn evaluate(result: QueryResult<'_>) -> Option<Check> {
    let (usecs, frames) = (result.get("rx-usecs"), result.get("rx-frames"));
    let is_adaptive = result.is_on("adaptive-rx");
    let mut measured = describe(result);
    if usecs.is_none() && !is_adaptive && frames <= Some(1) {
        // `n/a` does not mean 0.
        return frames.map(|_| RULE.unknown(format_args!("{measured}; rx-usecs is not reported")));
    }
    let driver = result.card.driver.as_deref();
    // Those drivers have no limit in frames.
    let is_code = !result.is_on("rx-frames") && usecs.is_some_and(|n| is_dynamic_code(driver, n));
    let is_code = is_code && !is_adaptive;
    if is_code {
        let whose = driver.unwrap_or("Intel's drivers");
        measured += &format!("; to {whose} that rx-usecs is no time, but selects a dynamic mode");
    }
    let waits = frames != Some(1) && usecs.is_none_or(|usecs| usecs > NEGLIGIBLE);
    let check = match is_adaptive || is_code || waits {
        true => RULE.warn(usecs, measured, remedy(result)),
        false => RULE.ok(usecs, measured),
    };
    Some(check.with(Measurements::Coalescing { dynamic: is_adaptive || is_code }))
}

fn describe(result: QueryResult<'_>) -> String {
    let switch = |(field, label)| {
        result
            .get(field)
            .map(|on| format!("adaptive {label} {}", if on > 0 { "on" } else { "off" }))
    };
    let mut parts: Vec<_> =
        [("adaptive-rx", "RX"), ("adaptive-tx", "TX")].into_iter().filter_map(switch).collect();
    for field in ["rx-usecs", "rx-frames", "rx-usecs-high", "tx-usecs", "tx-frames"] {
        let is_idle = field == "rx-usecs-high" && !result.is_on(field);
        parts.extend(result.get(field).filter(|_| !is_idle).map(|n| format!("{field} {n}")));
    }
    parts.join(", ")
}

/// The command that ends the wait. It names only the settings that are in use, as a driver refuses
/// settings that it lacks.
fn remedy(result: QueryResult<'_>) -> Fix {
    let mut changes = Vec::new();
    changes.extend(result.is_on("adaptive-rx").then_some("adaptive-rx off"));
    // Some drivers that count frames refuse a time of 0.
    changes.push(if result.is_on("rx-frames") { "rx-frames 1" } else { "rx-usecs 0" });
    Fix::new()
        .link("coalescing", "ethtool -C", result.name, changes.join(" "))
        .comment("This costs CPU at high packet rates; leave it where throughput matters more.")
}

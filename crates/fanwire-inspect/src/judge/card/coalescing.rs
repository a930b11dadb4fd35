//! Interrupt coalescing: how long a card sits on a frame before it tells the kernel.

use serde_json::json;

use super::Asked;
use crate::Check;
use crate::check::Rule;
use crate::fix::Fix;

/// A wait of this many microseconds is lost among a host's other delays.
const NEGLIGIBLE: u64 = 5;

pub(super) const RULE: Rule = Rule {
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

pub(super) fn judge(asked: Asked<'_>) -> Option<Check> {
    let (usecs, frames) = (asked.get("rx-usecs"), asked.get("rx-frames"));
    let is_adaptive = asked.is_on("adaptive-rx");
    let mut measured = describe(asked);
    if usecs.is_none() && !is_adaptive && frames <= Some(1) {
        // `n/a` is not 0.
        return frames.map(|_| RULE.unknown(format_args!("{measured}; rx-usecs is not reported")));
    }
    let driver = asked.card.driver.as_deref();
    // Those drivers have no limit in frames.
    let is_code = !asked.is_on("rx-frames") && usecs.is_some_and(|n| is_dynamic_code(driver, n));
    let is_code = is_code && !is_adaptive;
    if is_code {
        let whose = driver.unwrap_or("Intel's drivers");
        measured += &format!("; to {whose} that rx-usecs is no time, but selects a dynamic mode");
    }
    let waits = frames != Some(1) && usecs.is_none_or(|usecs| usecs > NEGLIGIBLE);
    let check = match is_adaptive || is_code || waits {
        true => RULE.warn(usecs, measured, remedy(asked)),
        false => RULE.ok(usecs, measured),
    };
    Some(check.with(json!({"dynamic": is_adaptive || is_code})))
}

fn describe(asked: Asked<'_>) -> String {
    let switch = |(field, label)| {
        asked.get(field).map(|on| format!("adaptive {label} {}", if on > 0 { "on" } else { "off" }))
    };
    let mut parts: Vec<_> =
        [("adaptive-rx", "RX"), ("adaptive-tx", "TX")].into_iter().filter_map(switch).collect();
    for field in ["rx-usecs", "rx-frames", "rx-usecs-high", "tx-usecs", "tx-frames"] {
        let is_idle = field == "rx-usecs-high" && !asked.is_on(field);
        parts.extend(asked.get(field).filter(|_| !is_idle).map(|n| format!("{field} {n}")));
    }
    parts.join(", ")
}

/// Names only settings that are in use, as a driver refuses those that it lacks.
fn remedy(asked: Asked<'_>) -> Fix {
    let mut changes = Vec::new();
    changes.extend(asked.is_on("adaptive-rx").then_some("adaptive-rx off"));
    // Some drivers that count frames refuse a time of 0.
    changes.push(if asked.is_on("rx-frames") { "rx-frames 1" } else { "rx-usecs 0" });
    Fix::new()
        .link("coalescing", "ethtool -C", asked.name, changes.join(" "))
        .note("This costs CPU at high packet rates; leave it where throughput matters more.")
}

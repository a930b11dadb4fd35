//! A network card: its link, drops, rings, interrupts, pause frames and offloads.

mod coalescing;

use std::net::Ipv4Addr;

use crate::check::{Fix, shell_name};
use crate::check::{Measurements, Rule};
use crate::evidence::{Card, EthtoolQuery, Fields};
use crate::{Check, Setup};

/// Frames of protocols that the host does not speak count as drops too, a few a second.
const STRAY_FRAMES: u64 = 20;

/// A larger ring than this spoils more cache than it saves packets.
const AMPLE_RING: u64 = 4096;

const LINK: Rule = Rule {
    id: "link",
    why: "Nothing passes without a link, and no buffer helps a stream that is faster than it. \
          A link at half duplex has failed to negotiate, and loses frames.",
};
const DROPS: Rule = Rule {
    id: "nic-drops",
    why: "The card drops frames when its ring is full or they arrive damaged, before any socket \
          can count them. Frames of unknown protocols and VLANs may be counted too.",
};
const RINGS: Rule = Rule {
    id: "ring-size",
    why: "The receive ring holds frames until the kernel fetches them. 256 small frames last \
          under 20 µs at 10 Gbit/s.",
};
const PAUSE: Rule = Rule {
    id: "pause-frames",
    why: "With Ethernet flow control, a switch can hold a multicast sender to the speed of its \
          slowest port, and one busy receiver can stall the others.",
};
const OFFLOADS: Rule = Rule {
    id: "offloads",
    why: "Checksum, scatter-gather and generic receive offload let a burst cross the stack as one \
          packet. Large receive offload holds TCP packets back to merge them.",
};
pub(crate) const MULTICAST: Rule = Rule {
    id: "multicast",
    why: "A host receives a group only on an interface that has multicast on, and where it has \
          joined the group.",
};
const REFUSED: Rule =
    Rule { id: "ethtool", why: "Virtual and USB devices often lack the settings of a real card." };

/// A card, and its answer to one query.
#[derive(Clone, Copy)]
struct QueryResult<'a> {
    name: &'a str,
    card: &'a Card,
    fields: &'a Fields,
    setup: &'a Setup,
}

impl QueryResult<'_> {
    fn get(self, field: &str) -> Option<u64> {
        self.fields.get(field).copied()
    }

    fn is_on(self, field: &str) -> bool {
        self.get(field).is_some_and(|value| value > 0)
    }
}

type EvaluateQuery = fn(QueryResult<'_>) -> Option<Check>;

/// The checks whose queries the card has answered or refused.
pub(crate) fn all(name: &str, card: &Card, setup: &Setup) -> Vec<Check> {
    let rules: [(EthtoolQuery, Rule, EvaluateQuery); 6] = [
        (EthtoolQuery::Link, LINK, link),
        (EthtoolQuery::Statistics, DROPS, drops),
        (EthtoolQuery::Rings, RINGS, rings),
        (EthtoolQuery::Coalescing, coalescing::RULE, coalescing::evaluate),
        (EthtoolQuery::Pause, PAUSE, pause),
        (EthtoolQuery::Offloads, OFFLOADS, offloads),
    ];
    let none = Fields::new();
    let decide = |(query, rule, evaluate): (EthtoolQuery, Rule, EvaluateQuery)| {
        let (answer, error) = (card.answers.get(&query), card.errors.get(&query));
        let fields = answer.unwrap_or(&none);
        let mut check = match (evaluate(QueryResult { name, card, fields, setup }), error) {
            (Some(check), _) => check,
            (None, Some(reason)) => rule.unknown(format_args!("cannot be read: {reason}")),
            (None, None) => answer.map(|_| rule.unknown("the driver does not report it"))?,
        };
        if query != EthtoolQuery::Offloads {
            check.details.card_fields = fields.clone();
        }
        Some(about(name, check))
    };
    rules.into_iter().filter_map(decide).collect()
}

/// Says which interface the check is about, if its name is known.
fn about(name: &str, mut check: Check) -> Check {
    if !name.is_empty() {
        check.measured = format!("{name}: {}", check.measured);
        check.details.interface = Some(name.into());
    }
    check
}

pub(crate) fn refused(reason: &str) -> Check {
    REFUSED.unknown(format_args!("what ethtool was asked cannot be read: {reason}"))
}

pub(crate) fn memberships(name: &str, groups: &[Ipv4Addr]) -> Check {
    let listed = match groups.len() {
        1..=8 => groups.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
        count => format!("{count} groups"),
    };
    let check = MULTICAST.ok(groups.len(), format_args!("multicast is on; it has joined {listed}"));
    about(name, check.with(Measurements::Multicast { groups: groups.into() }))
}

fn link(result: QueryResult<'_>) -> Option<Check> {
    let speed = result.get("speed");
    let renegotiate = || {
        let fix = Fix::new().comment("Check the cable and the switch's port. Then:");
        fix.link("link", "ethtool -s", result.name, "autoneg on")
    };
    if result.get("link-detected") == Some(0) {
        return Some(LINK.fail(0, "there is no link", renegotiate()));
    }
    let Some(speed) = speed else {
        return result.is_on("link-detected").then(|| LINK.ok(speed, "up, at an unknown speed"));
    };
    let measured = format!("up at {speed} Mbit/s");
    Some(if result.get("duplex") == Some(0) {
        LINK.warn(speed, format_args!("{measured}, but at half duplex"), renegotiate())
    } else if result.setup.rate > Some(speed.saturating_mul(1_000_000)) {
        let fix = Fix::new().comment("Use a faster link, or on the publisher:");
        let fix = fix.setting("data-limit", format_args!("{}Mbit", (speed / 10 * 9).max(1)));
        LINK.fail(speed, format_args!("{measured}, which is less than the rate"), fix)
    } else {
        LINK.ok(speed, measured)
    })
}

fn drops(QueryResult { name, card, .. }: QueryResult<'_>) -> Option<Check> {
    // The counters overlap, so the largest stands for all.
    let most = card.drops.values().map(|series| series.value).max()?;
    let counts = card.drops.iter().map(|(name, series)| (name.clone(), series.value));
    let measurements = Measurements::NicDrops { counters: counts.collect() };
    if most == 0 {
        return Some(DROPS.ok(0, "no frame was dropped").with(measurements));
    }
    let (worst, series) =
        card.drops.iter().max_by_key(|(_, series)| (series.rise, series.value))?;
    let counted = card.drops.iter().filter(|(_, series)| series.value > 0);
    let counted: Vec<_> =
        counted.map(|(name, series)| format!("{name} {}", series.value)).collect();
    let measured = format!("{}; {}", counted.join(", "), series.trend());
    let larger_ring =
        card.answers.get(&EthtoolQuery::Rings).and_then(|ring| larger_ring(name, ring));
    let fix = match larger_ring {
        _ if worst.contains("crc") => Fix::new().comment("Replace the cable or the transceiver."),
        Some(fix) => fix,
        None => Fix::new()
            .comment("See the driver's own counters, and whether the ring can grow (ethtool -G):")
            .run(format_args!("ethtool -S {0}; ethtool -g {0}", shell_name(name))),
    };
    Some(DROPS.fault(series.rise > Some(STRAY_FRAMES), most, measured, fix).with(measurements))
}

fn larger_ring(name: &str, ring: &Fields) -> Option<Fix> {
    let size = AMPLE_RING.min(*ring.get("rx-max")?);
    let fix = || Fix::new().link("rings", "ethtool -G", name, format_args!("rx {size}"));
    (*ring.get("rx")? < size).then(fix)
}

fn rings(result: QueryResult<'_>) -> Option<Check> {
    let (size, most) = (result.get("rx")?, result.get("rx-max").filter(|most| *most > 0)?);
    let measured = format!("the receive ring has {size} of {most} possible slots");
    Some(match larger_ring(result.name, result.fields) {
        Some(fix) => RINGS.warn(size, measured, fix),
        None => RINGS.ok(size, measured),
    })
}

fn pause(result: QueryResult<'_>) -> Option<Check> {
    let word = |on| if on { "on" } else { "off" };
    let Some((rx, tx)) = result.get("rx").zip(result.get("tx")) else {
        let received = result.card.pauses_received.filter(|pauses| pauses.value > 0)?;
        let measured = format!("{} pause frames received; {}", received.value, received.trend());
        return Some(PAUSE.warn(true, measured, no_pause(result)));
    };
    let mut measured = format!("configured RX {}, TX {}", word(rx > 0), word(tx > 0));
    let mut in_force = rx > 0 || tx > 0;
    if let Some((rx, tx)) = result.get("rx-negotiated").zip(result.get("tx-negotiated")) {
        measured += &format!("; negotiated RX {}, TX {}", word(rx > 0), word(tx > 0));
        in_force = rx > 0 || tx > 0;
    }
    Some(if in_force {
        PAUSE.warn(true, measured, no_pause(result))
    } else {
        PAUSE.ok(false, measured)
    })
}

fn no_pause(result: QueryResult<'_>) -> Fix {
    let fix = Fix::new().comment("This resets the link for a moment.");
    fix.link("pause", "ethtool -A", result.name, "autoneg off rx off tx off")
}

fn offloads(result: QueryResult<'_>) -> Option<Check> {
    let wanted = [
        ("rx-checksumming", "rx", true),
        ("tx-checksumming", "tx", true),
        ("scatter-gather", "sg", true),
        ("generic-receive-offload", "gro", true),
        ("large-receive-offload", "lro", false),
    ];
    let word = |on| if on { "on" } else { "off" };
    let (mut states, mut changes) = (Vec::new(), Vec::new());
    for (name, short, best) in wanted.into_iter().filter(|(name, ..)| result.get(name).is_some()) {
        states.push(format!("{name} {}", word(result.is_on(name))));
        if result.is_on(name) != best && !result.is_on(&format!("{name}-is-fixed")) {
            changes.push(format!("{short} {}", word(best)));
        }
    }
    let measured = states.join(", ");
    (!states.is_empty()).then(|| match changes.len() {
        0 => OFFLOADS.ok(0, measured),
        count => {
            let fix = Fix::new().link("offloads", "ethtool -K", result.name, changes.join(" "));
            OFFLOADS.warn(count, measured, fix)
        }
    })
}

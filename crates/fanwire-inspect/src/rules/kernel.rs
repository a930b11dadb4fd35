//! The network stack's settings.

use super::RuleContext;
use crate::Check;
use crate::check::{Fix, sysctl_name};
use crate::check::{Measurements, Rule};
use crate::evidence::{Counter, Evidence};

const STOCK_JOINS: u64 = 20;

/// What a join takes of a socket's `optmem_max`, rounded up.
const BYTES_A_JOIN: u64 = 64;

/// An entry that lasts this many seconds outlives the lulls of a working day.
const LASTING_NEIGHBOUR: u64 = 3600;

pub(crate) const JOINS: Rule = Rule {
    id: "join-limit",
    why: "A socket can join only so many groups. Fanwire opens another socket at the limit, and \
          must then read them all; most other programs fail.",
};

pub(crate) const REVERSE_PATH: Rule = Rule {
    id: "rp-filter",
    why: "With rp_filter on, the kernel silently drops packets from a source that it has no route \
          back to (mode 2), or none through the same interface (mode 1). tcpdump still shows them.",
};

const TTL: Rule = Rule {
    id: "ttl",
    why: "At a TTL of 1 packets die at the first router, and some switches spend their CPU on \
          each. A TTL of 0 does not even keep them on the host.",
};

pub(crate) const ARP: Rule = Rule {
    id: "arp-timeout",
    why: "The first unicast to a forgotten neighbour, such as a request for repair after a lull, \
          waits a round trip for ARP. Linux forgets only once it knows 128 neighbours.",
};

pub(crate) const SLOW_START: Rule = Rule {
    id: "tcp-slow-start",
    why: "After a lull of about 200 ms TCP forgets its window, so the next burst takes several \
          round trips. It matters only to the TCP transport.",
};

pub(crate) fn joins(RuleContext { evidence, .. }: RuleContext<'_>) -> Option<Check> {
    let allowed = evidence.sysctl("net/ipv4/igmp_max_memberships")?;
    let room = evidence.sysctl("net/core/optmem_max").map_or(allowed, |bytes| bytes / BYTES_A_JOIN);
    let limit = allowed.min(room);
    let measured = format!("a socket can join {limit} groups");
    if limit >= STOCK_JOINS {
        return Some(JOINS.ok(limit, measured));
    }
    let mut fix = Fix::new().sysctl("net.ipv4.igmp_max_memberships", allowed.max(256));
    if room < allowed {
        fix = fix.sysctl("net.core.optmem_max", 131_072);
    }
    // A node's beacon socket joins on its interface and on loopback.
    Some(JOINS.fault(limit < 2, limit, measured, fix))
}

/// The interface in question, or else each interface for which the evidence has this setting.
fn interfaces<'a>(context: RuleContext<'a>, folder: &str, file: &str) -> Vec<&'a str> {
    let name_in = |path: &'a String| {
        let name = path.strip_prefix("/proc/sys/net/ipv4/")?.strip_prefix(folder)?;
        Some(name.strip_suffix(file)?.trim_matches('/'))
    };
    let named = context.evidence.tunables.keys().filter_map(name_in);
    named.filter(|name| context.interface.is_none_or(|wanted| wanted == *name)).collect()
}

pub(crate) fn reverse_path(
    context @ RuleContext { evidence, .. }: RuleContext<'_>,
) -> Option<Check> {
    let dropped = evidence.counter(Counter::ReversePathDrops);
    let names = interfaces(context, "conf/", "/rp_filter");
    let own = |name| evidence.sysctl(&format!("net/ipv4/conf/{name}/rp_filter"));
    let modes = names.iter().filter(|name| **name != "default").filter_map(|name| {
        // Either value turns the filter on. To say that it is off, both must be known.
        let on = own(*name).filter(|mode| *mode > 0);
        Some((evidence.reverse_path_mode(name).or(on)?, *name))
    });
    let modes = modes.filter(|(mode, name)| *mode > 0 || *name != "all");
    // Mode 1 is stricter than mode 2, and nothing from outside comes through loopback.
    let strictest = modes.max_by_key(|&(mode, name)| {
        let is_network = !matches!(name, "all" | "lo");
        (mode == 1 && is_network, mode, is_network)
    });
    let (mode, name) = (strictest.map(|found| found.0), strictest.map_or("", |found| found.1));
    let state = match mode {
        Some(0) => format!("rp_filter is off on {name}"),
        Some(mode) => format!("rp_filter is {mode} on {name}"),
        None => "rp_filter is on somewhere".into(),
    };
    let fix = Fix::new()
        .no_reverse_path_filter(if name == "all" { "" } else { name })
        .comment("Or keep the filter, and add a route to each source through that interface.");
    let check = match (mode, dropped) {
        (Some(0), _) => REVERSE_PATH.ok(0, state),
        (_, Some(dropped)) if dropped.value > 0 => {
            let (count, trend) = (dropped.value, dropped.trend());
            let measured = format_args!("{state}; packets dropped: {count}; {trend}");
            REVERSE_PATH.fault(dropped.is_rising(), mode, measured, fix)
        }
        (Some(1), Some(_)) => {
            REVERSE_PATH.warn(1, format_args!("{state}, but has dropped nothing so far"), fix)
        }
        (Some(_), Some(_)) => {
            REVERSE_PATH.ok(mode, format_args!("{state}, and has dropped nothing"))
        }
        (Some(_), None) => REVERSE_PATH.warn(mode, state, fix),
        (None, _) if names.is_empty() => return None,
        (None, _) => REVERSE_PATH.unknown("it takes the values of both `all` and the interface"),
    };
    let (count, rise) =
        (dropped.map(|series| series.value), dropped.and_then(|series| series.rise));
    Some(check.with(Measurements::RpFilter { dropped: count, rise }))
}

pub(crate) fn ttl(RuleContext { evidence, setup, .. }: RuleContext<'_>) -> Check {
    let (multicast, unicast) = (setup.ttl, evidence.sysctl("net/ipv4/ip_default_ttl"));
    let measured = format!("Fanwire's multicast leaves with a TTL of {multicast}");
    match (multicast, unicast) {
        (0 | 1, _) => TTL.fault(multicast == 0, multicast, measured, Fix::new().setting("ttl", 16)),
        (_, Some(unicast @ ..2)) => TTL.warn(
            unicast,
            format_args!("unicast leaves with a TTL of {unicast}"),
            Fix::new().sysctl("net.ipv4.ip_default_ttl", 64),
        ),
        _ => TTL.ok(multicast, measured),
    }
}

pub(crate) fn arp(context @ RuleContext { evidence, .. }: RuleContext<'_>) -> Option<Check> {
    let names = interfaces(context, "neigh/", "/gc_stale_time");
    let lives = names.iter().filter_map(|name| Some((neighbour_life(evidence, name)?, *name)));
    let (life, name) =
        lives.min_by_key(|(life, name)| (matches!(*name, "lo" | "default"), *life))?;
    let measured = format!("{name} may forget an idle neighbour after {life} s");
    if life >= LASTING_NEIGHBOUR || name == "lo" {
        return Some(ARP.ok(life, measured));
    }
    let fix = Fix::new()
        .sysctl(&format!("net.ipv4.neigh.{}.gc_stale_time", sysctl_name(name)), 12 * 3600);
    Some(ARP.warn(life, measured, fix))
}

/// How long a neighbour entry lasts. The kernel does not collect an entry while it counts as
/// reachable.
fn neighbour_life(evidence: &Evidence, interface: &str) -> Option<u64> {
    let read = |file| evidence.sysctl(&format!("net/ipv4/neigh/{interface}/{file}"));
    Some(read("gc_stale_time")?.max(read("base_reachable_time_ms").unwrap_or(0) / 2000))
}

pub(crate) fn slow_start(RuleContext { evidence, .. }: RuleContext<'_>) -> Option<Check> {
    Some(match evidence.sysctl("net/ipv4/tcp_slow_start_after_idle")? {
        0 => SLOW_START.ok(0, "TCP keeps its window through a lull"),
        on => SLOW_START.warn(
            on,
            "TCP starts slowly again after each lull",
            Fix::new().sysctl("net.ipv4.tcp_slow_start_after_idle", 0),
        ),
    })
}

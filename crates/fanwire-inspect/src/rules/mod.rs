//! The rules that make checks of evidence. They do no I/O. A rule returns `None` when the evidence
//! does not bear on it: a report then leaves the check out, and a host calls it unknown.

mod card;
mod counters;
mod kernel;
mod latency;
mod sockets;

use crate::check::Rule;
use crate::evidence::{Card, EthtoolQuery, Evidence};
use crate::{Check, Setup};

pub(crate) use card::{MULTICAST, memberships};
pub(crate) use kernel::REVERSE_PATH;

/// The kernel's settings that the checks read. `*` is an interface or a CPU.
pub(crate) const TUNABLES: [&str; 14] = [
    "/proc/sys/net/core/rmem_max",
    "/proc/sys/net/core/netdev_max_backlog",
    "/proc/sys/net/core/optmem_max",
    "/proc/sys/net/ipv4/igmp_max_memberships",
    "/proc/sys/net/ipv4/ip_default_ttl",
    "/proc/sys/net/ipv4/tcp_slow_start_after_idle",
    "/proc/sys/net/ipv4/conf/*/rp_filter",
    "/proc/sys/net/ipv4/neigh/*/gc_stale_time",
    "/proc/sys/net/ipv4/neigh/*/base_reachable_time_ms",
    "/proc/sys/kernel/sched_rt_runtime_us",
    latency::CURRENT_CLOCK,
    latency::AVAILABLE_CLOCKS,
    latency::GOVERNORS,
    latency::ISOLATED,
];

pub(crate) fn is_tunable(path: &str) -> bool {
    TUNABLES.iter().any(|tunable| matches(tunable, path))
}

fn matches(tunable: &str, path: &str) -> bool {
    match tunable.split_once('*') {
        Some((before, after)) => path.starts_with(before) && path.ends_with(after),
        None => tunable == path,
    }
}

/// What a check of the whole host looks at.
#[derive(Clone, Copy)]
struct RuleContext<'a> {
    evidence: &'a Evidence,
    setup: &'a Setup,
    /// The interface in question, if there is one.
    interface: Option<&'a str>,
}

type Evaluate = fn(RuleContext<'_>) -> Option<Check>;

const TRAFFIC_RULES: [(Rule, Evaluate); 4] = [
    (sockets::BUFFER, sockets::buffer),
    (sockets::DROPS, sockets::drops),
    (counters::BACKLOG, counters::backlog),
    (counters::FRAGMENTS, counters::fragments),
];

const KERNEL_RULES: [(Rule, Evaluate); 8] = [
    (kernel::JOINS, kernel::joins),
    (kernel::REVERSE_PATH, kernel::reverse_path),
    (kernel::ARP, kernel::arp),
    (counters::OUT_OF_ORDER, counters::out_of_order),
    (kernel::SLOW_START, kernel::slow_start),
    (latency::CLOCK, latency::clock),
    (latency::GOVERNOR, latency::governor),
    (latency::ISOLATION, latency::isolation),
];

/// Every check that evidence can decide, for a host and one of its interfaces.
pub(crate) fn host(evidence: &Evidence, setup: &Setup, interface: &str) -> Vec<Check> {
    let context = RuleContext { evidence, setup, interface: Some(interface) };
    let decide = |(rule, evaluate): (Rule, Evaluate)| {
        evaluate(context).unwrap_or_else(|| rule.unknown("this kernel or sandbox does not show it"))
    };
    let mut checks = Vec::from(TRAFFIC_RULES.map(decide));
    let unread = Card::default();
    let card = evidence.cards.get(interface).unwrap_or(&unread);
    checks.extend(card::all(interface, card, setup));
    checks.push(kernel::ttl(context));
    checks.extend(KERNEL_RULES.map(decide));
    checks
}

pub(crate) fn report(evidence: &Evidence, setup: &Setup) -> Vec<Check> {
    let context = RuleContext { evidence, setup, interface: None };
    let mut checks: Vec<_> =
        TRAFFIC_RULES.iter().filter_map(|(_, evaluate)| evaluate(context)).collect();
    for (name, card) in &evidence.cards {
        checks.extend(card::all(name, card, setup));
        checks.extend(card.groups.as_ref().map(|groups| memberships(name, groups)));
        checks.extend(card.errors.get(&EthtoolQuery::Unnamed).map(|reason| card::refused(reason)));
    }
    checks.extend(KERNEL_RULES.iter().filter_map(|(_, evaluate)| evaluate(context)));
    checks.extend(evidence.sysctl("net/ipv4/ip_default_ttl").map(|_| kernel::ttl(context)));
    checks
}

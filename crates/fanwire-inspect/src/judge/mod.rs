//! From evidence to findings. A check gives `None` when the evidence does not touch it: a report
//! then leaves it out, and a host calls it unknown.

mod card;
mod counters;
mod kernel;
mod latency;
mod sockets;

use crate::check::Rule;
use crate::evidence::{Card, Evidence, Query};
use crate::{Check, Setup};

pub(crate) use card::{MULTICAST, memberships};
pub(crate) use kernel::REVERSE_PATH;

/// The kernel's settings that the checks read. `*` is an interface or a CPU.
pub(crate) const KNOBS: [&str; 14] = [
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

pub(crate) fn looks_at(path: &str) -> bool {
    KNOBS.iter().any(|knob| matches(knob, path))
}

fn matches(knob: &str, path: &str) -> bool {
    match knob.split_once('*') {
        Some((before, after)) => path.starts_with(before) && path.ends_with(after),
        None => knob == path,
    }
}

/// What a check of the whole host looks at.
#[derive(Clone, Copy)]
struct Case<'a> {
    evidence: &'a Evidence,
    setup: &'a Setup,
    /// The interface in question, if there is one.
    interface: Option<&'a str>,
}

type Judge = fn(Case<'_>) -> Option<Check>;

const OF_TRAFFIC: [(Rule, Judge); 4] = [
    (sockets::BUFFER, sockets::buffer),
    (sockets::DROPS, sockets::drops),
    (counters::BACKLOG, counters::backlog),
    (counters::FRAGMENTS, counters::fragments),
];

const OF_THE_KERNEL: [(Rule, Judge); 8] = [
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
    let case = Case { evidence, setup, interface: Some(interface) };
    let decide = |(rule, judge): (Rule, Judge)| {
        judge(case).unwrap_or_else(|| rule.unknown("this kernel or sandbox does not show it"))
    };
    let mut checks = Vec::from(OF_TRAFFIC.map(decide));
    let unread = Card::default();
    let card = evidence.cards.get(interface).unwrap_or(&unread);
    checks.extend(card::all(interface, card, setup));
    checks.push(kernel::ttl(case));
    checks.extend(OF_THE_KERNEL.map(decide));
    checks
}

pub(crate) fn report(evidence: &Evidence, setup: &Setup) -> Vec<Check> {
    let case = Case { evidence, setup, interface: None };
    let mut checks: Vec<_> = OF_TRAFFIC.iter().filter_map(|(_, judge)| judge(case)).collect();
    for (name, card) in &evidence.cards {
        checks.extend(card::all(name, card, setup));
        checks.extend(card.groups.as_ref().map(|groups| memberships(name, groups)));
        checks.extend(card.refusals.get(&Query::Unnamed).map(|reason| card::refused(reason)));
    }
    checks.extend(OF_THE_KERNEL.iter().filter_map(|(_, judge)| judge(case)));
    checks.extend(evidence.sysctl("net/ipv4/ip_default_ttl").map(|_| kernel::ttl(case)));
    checks
}

//! The kernel's other counts of loss: the backlog, fragments, and TCP's order.

use super::RuleContext;
use crate::Check;
use crate::check::Fix;
use crate::check::{Measurements, Rule, percentage};
use crate::evidence::{Counter, CounterSeries, System};

/// Above this percentage, waiting for stragglers shows in TCP's latency.
const MUCH_OUT_OF_ORDER: f64 = 1.0;

pub(crate) const BACKLOG: Rule = Rule {
    id: "backlog-drops",
    why: "Between the driver and the sockets, each CPU has a queue for packets of every protocol. \
          When it is full they are dropped, and no socket counts them.",
};

pub(crate) const FRAGMENTS: Rule = Rule {
    id: "ip-fragments",
    why: "A datagram larger than the MTU travels in fragments, and is lost with any one of them. \
          AIX also counts some UDP overflow here. Fanwire itself never fragments.",
};

pub(crate) const OUT_OF_ORDER: Rule = Rule {
    id: "tcp-out-of-order",
    why: "TCP holds back whatever arrives behind a missing packet, so each of these waited. \
          The usual cause is loss on the way, which UDP meets too.",
};

pub(crate) fn backlog(RuleContext { evidence, .. }: RuleContext<'_>) -> Option<Check> {
    let cpus = &evidence.backlog;
    let drops = CounterSeries::sum(cpus.values().map(|cpu| cpu.drops))?;
    let squeezes = CounterSeries::sum(cpus.values().map(|cpu| cpu.squeezes))?.value;
    let (worst, most) = cpus.iter().max_by_key(|(_, cpu)| cpu.drops.value)?;
    let measured = format!("{} drops and {squeezes} squeezes on {} CPUs", drops.value, cpus.len());
    // This is never a failure, because the counts cover every protocol and every container of the
    // machine.
    let check = if drops.value == 0 {
        BACKLOG.ok(0, measured)
    } else {
        let (most, trend) = (most.drops.value, drops.trend());
        let length = evidence.sysctl("net/core/netdev_max_backlog").unwrap_or(0);
        let length = length.saturating_mul(2).clamp(16_384, 1 << 30);
        let fix = Fix::new().sysctl("net.core.netdev_max_backlog", length);
        let measured = format_args!("{measured}, {most} of the drops on CPU {worst}; {trend}");
        BACKLOG.warn(drops.value, measured, fix)
    };
    let drops_by_cpu = cpus.values().map(|cpu| cpu.drops.value).collect();
    Some(check.with(Measurements::BacklogDrops { drops_by_cpu, squeezes, rise: drops.rise }))
}

pub(crate) fn fragments(RuleContext { evidence, .. }: RuleContext<'_>) -> Option<Check> {
    let dropped = evidence.counter(Counter::FragmentsDropped)?;
    let measured = format!("{} fragments dropped", dropped.value);
    if dropped.value == 0 {
        return Some(FRAGMENTS.ok(0, measured));
    }
    let fix = Fix::new().comment("Have the senders keep each datagram within the MTU.");
    let fix = match evidence.system {
        System::Linux => fix
            .comment("Or give reassembly more room:")
            .sysctl("net.ipv4.ipfrag_high_thresh", 32 << 20),
        System::Aix => fix.run("no -p -o sb_max=8388608"),
        _ => fix,
    };
    Some(FRAGMENTS.warn(dropped.value, format_args!("{measured}; {}", dropped.trend()), fix))
}

pub(crate) fn out_of_order(RuleContext { evidence, .. }: RuleContext<'_>) -> Option<Check> {
    let count = |counter| evidence.counter(counter).map(|series| series.value);
    let (late, all) = (count(Counter::TcpOutOfOrder), count(Counter::TcpReceived));
    let check = match (late, all) {
        _ if evidence.counters.is_empty() => return None,
        _ if evidence.system == System::Windows => {
            OUT_OF_ORDER.unknown("Windows does not report it")
        }
        (None, None) => OUT_OF_ORDER.unknown("TCP's counters are not in this report"),
        // macOS shows an ordinary user nothing but zeros.
        (_, Some(0)) => OUT_OF_ORDER.unknown("no TCP packet has been counted"),
        (None, _) | (_, None) => OUT_OF_ORDER
            .unknown("only one of the two counts is here; on Linux they are in different files")
            .read_by(Fix::new().run("cat /proc/net/snmp /proc/net/netstat")),
        (Some(late), Some(all)) if late > all => OUT_OF_ORDER
            .unknown(format_args!("{late} of {all} cannot be; a counter has wrapped around")),
        (Some(late), Some(all)) => share_out_of_order(late, all),
    };
    Some(check.with(Measurements::TcpOutOfOrder { out_of_order: late, received: all }))
}

fn share_out_of_order(late: u64, all: u64) -> Check {
    let share = percentage(late, all);
    let measured = format!("{share}% of TCP packets came out of order ({late} of {all})");
    if share < MUCH_OUT_OF_ORDER {
        return OUT_OF_ORDER.ok(share, measured);
    }
    let fix = Fix::new()
        .comment("No setting of this host cures it. Find the path that loses, with --listen there:")
        .run("fanwire doctor --probe HOST");
    OUT_OF_ORDER.warn(share, measured, fix)
}

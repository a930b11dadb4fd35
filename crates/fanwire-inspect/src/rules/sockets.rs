//! Socket buffers: their limit, and the datagrams that did not fit.

use std::cmp::Reverse;
use std::fmt::Write as _;

use fanwire_proto::limits::IP_AND_UDP_HEADERS;

use super::RuleContext;
use crate::check::Fix;
use crate::check::{DroppingSocket, Measurements, Rule};
use crate::evidence::{Counter, CounterSeries, Evidence, Socket, System};
use crate::plan::buffer::{DatagramFlow, LARGEST};
use crate::setup::ETHERNET_MTU;
use crate::{Check, Setup};

/// The most sockets that a check names in words, and that it lists in its details.
const NAMED: usize = 3;
const LISTED: usize = 100;

pub(crate) const BUFFER: Rule = Rule {
    id: "socket-buffer",
    why: "Linux silently caps each socket's buffer at net.core.rmem_max. A receiver that pauses \
          for longer than its buffer lasts loses datagrams, or holds its publisher back.",
};

pub(crate) const DROPS: Rule = Rule {
    id: "udp-drops",
    why: "A datagram that finds its socket full is thrown away inside the host, which is the \
          commonest loss. Each costs a repair, and everything behind it waits.",
};

fn flow(setup: &Setup) -> Option<DatagramFlow> {
    let datagram = (setup.packet_size(ETHERNET_MTU) - IP_AND_UDP_HEADERS as u32).into();
    Some(DatagramFlow { rate: setup.rate?, datagram })
}

pub(crate) fn buffer(RuleContext { evidence, setup, .. }: RuleContext<'_>) -> Option<Check> {
    let (limit, asked) = (evidence.sysctl("net/core/rmem_max")?, setup.receive_buffer);
    let granted = limit.min(asked);
    let mut measured = format!("nodes ask for {asked} B, and net.core.rmem_max is {limit}");
    let needed = flow(setup).map(|flow| {
        let (lasts, pause) = (flow.pause_outlasted(granted), setup.pause);
        let needed = flow.need(pause).setting;
        let _ = write!(measured, "; that lasts {lasts:.1?} at this rate, ");
        let _ = write!(measured, "and a pause of {pause:?} needs {needed} B");
        needed
    });
    let is_short = flow(setup).is_some_and(|flow| flow.pause_outlasted(granted) < setup.pause);
    let wanted = needed.filter(|_| is_short).unwrap_or(0).max(asked).min(LARGEST);
    let mut fix = Fix::new();
    if limit < wanted {
        fix = fix.sysctl("net.core.rmem_max", wanted);
    }
    if asked < wanted {
        fix = fix.setting("receive-buffer", wanted);
    }
    if needed > Some(LARGEST) {
        fix = fix.comment("No buffer is that large: shorten the pause, or split the stream.");
    }
    let check = match is_short || limit < asked {
        true => BUFFER.fault(is_short, limit, measured, fix),
        false => BUFFER.ok(limit, measured),
    };
    Some(check.with(Measurements::SocketBuffer { asked, needed }))
}

pub(crate) fn drops(context @ RuleContext { evidence, .. }: RuleContext<'_>) -> Option<Check> {
    let errors = evidence.both_families(Counter::UdpErrors);
    let overflows = evidence.both_families(Counter::UdpOverflows);
    let received = evidence.both_families(Counter::UdpReceived).map(|series| series.value);
    let sockets = dropping_sockets(evidence);
    let by_socket = (evidence.sockets.as_ref())
        .map(|_| CounterSeries::sum(sockets.iter().map(|socket| socket.drops)).unwrap_or_default());
    let measurements = |rise| Measurements::UdpDrops {
        received,
        receive_errors: errors.map(|series| series.value),
        buffer_overflows: overflows.map(|series| series.value),
        sockets: sockets.iter().take(LISTED).map(|socket| listed(socket)).collect(),
        rise,
    };
    // Linux's receive errors include its overflows, so the two are never added.
    let total = errors.or(overflows).or(by_socket).filter(|_| evidence.system != System::Windows);
    let Some(total) = total else {
        return uncounted(evidence, errors).map(|check| check.with(measurements(None)));
    };

    let mut measured = match (errors, overflows) {
        (Some(_), Some(full)) if total.value > 0 => {
            format!("{} receive errors, {} of them at full sockets", total.value, full.value)
        }
        (None, Some(_)) => format!("{} datagrams dropped at full sockets", total.value),
        _ => format!("{} datagrams dropped", total.value),
    };
    if let Some(received) = received {
        let _ = write!(measured, ", and {received} received");
    }
    let measurements = measurements(Some(total.rise));
    if total.value == 0 {
        return Some(DROPS.ok(0, measured).with(measurements));
    }
    let _ = write!(measured, "; {}", total.trend());
    for socket in sockets.iter().take(NAMED) {
        let _ = write!(measured, "; {}", describe(socket));
    }
    let fails = total.is_rising() || sockets.iter().any(|socket| socket.unread);
    let fix = match overflows {
        Some(full) if full.value == 0 => Fix::new()
            .comment(
                "No socket was full, so these are bad checksums or lengths. Look for a bad link:",
            )
            .run("ip -s -s link"),
        _ => larger_buffers(context, sockets.iter().any(|socket| socket.unread)),
    };
    Some(DROPS.fault(fails, total.value, measured, fix).with(measurements))
}

fn uncounted(evidence: &Evidence, errors: Option<CounterSeries>) -> Option<Check> {
    if evidence.system == System::Windows {
        let errors = errors.map_or(String::new(), |e| format!("{} receive errors, but ", e.value));
        let counter = r#"typeperf "\Microsoft Winsock BSP\Dropped Datagrams" -sc 1"#;
        let check = DROPS.unknown(format_args!("{errors}Windows does not count full sockets here"));
        return Some(check.read_by(Fix::new().run(counter)));
    }
    (!evidence.counters.is_empty()).then(|| DROPS.unknown("UDP's drops are not in this report"))
}

/// The sockets that have dropped datagrams: first those that are still dropping, and then by count.
fn dropping_sockets(evidence: &Evidence) -> Vec<&Socket> {
    let sockets = evidence.sockets.iter().flat_map(|sockets| sockets.values());
    let mut sockets: Vec<_> = sockets.filter(|socket| socket.drops.value > 0).collect();
    sockets.sort_by_key(|s| Reverse((s.drops.rise.unwrap_or(0), s.unread, s.drops.value)));
    sockets
}

fn describe(socket: &Socket) -> String {
    let Socket { address, queued, drops, .. } = socket;
    let owner = socket.owner.as_ref().map(|(program, pid)| format!(" ({program}, pid {pid})"));
    let state = match (socket.unread, drops.is_rising()) {
        (true, _) => " and is not being read",
        (false, true) => " and is overflowing",
        (false, false) => "",
    };
    let owner = owner.unwrap_or_default();
    format!("{address}{owner} dropped {}, has {queued} B queued{state}", drops.value)
}

fn listed(socket: &Socket) -> DroppingSocket {
    let &Socket { address, queued, drops, .. } = socket;
    let (program, pid) = socket.owner.clone().unzip();
    DroppingSocket { address, drops: drops.value, rise: drops.rise, queued, program, pid }
}

fn larger_buffers(RuleContext { evidence, setup, .. }: RuleContext<'_>, is_unread: bool) -> Fix {
    const SIZE: u64 = 8 << 20;
    let mut fix = Fix::new();
    if is_unread {
        fix = fix.comment("First find why the program does not read: no buffer outlasts that.");
    }
    let fix = match evidence.system {
        System::Bsd => (fix.run(format_args!("sysctl -w kern.ipc.maxsockbuf={SIZE}")))
            .run(format_args!("echo kern.ipc.maxsockbuf={SIZE} >> /etc/sysctl.conf")),
        System::Solaris => (fix.run(format_args!("ipadm set-prop -p max_buf={SIZE} udp"))).comment(
            format_args!("Before Solaris 11, at each boot: ndd -set /dev/udp udp_max_buf {SIZE}"),
        ),
        System::Aix => fix.run(format_args!("no -p -o sb_max={SIZE}")),
        System::Linux | System::Windows => {
            let limit = evidence.sysctl("net/core/rmem_max");
            let needed = flow(setup).map_or(0, |flow| flow.need(setup.pause).setting);
            let size = needed.max(2 * setup.receive_buffer).clamp(SIZE, LARGEST);
            let fix = if limit < Some(size) { fix.sysctl("net.core.rmem_max", size) } else { fix };
            return fix.comment(format_args!(
                "Have the program ask for more: --receive-buffer {size}, or SO_RCVBUF."
            ));
        }
    };
    fix.comment("Have the program ask for more, with SO_RCVBUF.")
}

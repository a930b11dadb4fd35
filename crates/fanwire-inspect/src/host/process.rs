//! What a process started from here may do.

use std::{fs, io};

use rustix::fs::{MemfdFlags, SealFlags, fallocate, fcntl_add_seals, memfd_create};

use crate::Check;
use crate::check::Fix;
use crate::check::{Measurements, Rule};
use crate::evidence::Evidence;

const CAP_SYS_NICE: u64 = 1 << 23;

const REAL_TIME: Rule = Rule {
    id: "real-time",
    why: "At ordinary priority a receiver waits its turn for a CPU, and its socket fills \
          meanwhile. `chrt --fifo 10` puts it first, which `nice` does not.",
};

const SHARED_MEMORY: Rule = Rule {
    id: "shared-memory",
    why: "Nodes on one host share sealed memory files, which take no room in /dev/shm. \
          Without them they use sockets, and are slower.",
};

/// The first word after `label` in a file of `/proc/self`.
fn own(file: &str, label: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/self/{file}")).ok()?;
    let rest = text.lines().find_map(|line| line.strip_prefix(label))?;
    rest.split_whitespace().next().map(Into::into)
}

pub(super) fn real_time(evidence: &Evidence) -> Check {
    let Some(limit) = own("limits", "Max realtime priority") else {
        return REAL_TIME.unknown("/proc/self/limits does not show it");
    };
    let capabilities =
        own("status", "CapEff:").and_then(|bits| u64::from_str_radix(&bits, 16).ok());
    // A capability in a user namespace gives no say over the scheduler.
    let is_outermost = fs::read_to_string("/proc/self/uid_map")
        .map_or(true, |map| map.split_whitespace().eq(["0", "0", "4294967295"]));
    let is_capable = is_outermost && capabilities.is_some_and(|bits| bits & CAP_SYS_NICE != 0);
    let priority = if is_capable { 99 } else { limit.parse().unwrap_or(99).min(99) };
    let runtime = evidence.sysctl("kernel/sched_rt_runtime_us");
    let check = if priority == 0 {
        let fix = Fix::new()
            .run("echo \"${SUDO_USER:-$USER} - rtprio 50\" > /etc/security/limits.d/fanwire.conf")
            .comment(
                "Log in again. A service needs LimitRTPRIO=50, a container --ulimit rtprio=50.",
            );
        REAL_TIME.warn(0, "this user may not use real-time priority", fix)
    } else {
        let cut = runtime.map(|micros| format!(", for at most {} ms at a stretch", micros / 1000));
        let cut = cut.unwrap_or_default();
        REAL_TIME.ok(priority, format_args!("this user may use priorities up to {priority}{cut}"))
    };
    check.with(Measurements::RealTime { sched_rt_runtime_us: runtime })
}

pub(super) fn shared_memory() -> Check {
    // The kernel sends SIGXFSZ to a process that grows a file beyond this limit.
    if let Some(limit) = own("limits", "Max file size").and_then(|bytes| bytes.parse::<u64>().ok())
        && limit < 1 << 30
    {
        let fix = Fix::new()
            .run("ulimit -f unlimited")
            .run("echo '* - fsize unlimited' > /etc/security/limits.d/fanwire-fsize.conf");
        let measured = format_args!("a file, even in memory, may have only {limit} B");
        return SHARED_MEMORY.warn(false, measured, fix);
    }
    match seal_a_page() {
        Ok(()) => SHARED_MEMORY.ok(true, "a memory file can be made and sealed"),
        Err(error) => SHARED_MEMORY.warn(
            false,
            format_args!("a memory file cannot be made and sealed: {error}"),
            Fix::new().comment("Use Linux 5.1 or later, and let any sandbox allow memfd_create."),
        ),
    }
}

fn seal_a_page() -> io::Result<()> {
    let file = memfd_create("fanwire-doctor", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, 4096)?;
    Ok(fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::FUTURE_WRITE)?)
}

//! The machine's part in latency: its clock and its CPUs.

use std::collections::BTreeSet;

use super::{RuleContext, matches};
use crate::Check;
use crate::check::Fix;
use crate::check::Rule;

pub(crate) const CURRENT_CLOCK: &str =
    "/sys/devices/system/clocksource/clocksource0/current_clocksource";
pub(crate) const AVAILABLE_CLOCKS: &str =
    "/sys/devices/system/clocksource/clocksource0/available_clocksource";
pub(crate) const GOVERNORS: &str = "/sys/devices/system/cpu/*/cpufreq/scaling_governor";
pub(crate) const ISOLATED: &str = "/sys/devices/system/cpu/isolated";

/// The clocks that a process reads without the kernel's help, best first.
const FAST_CLOCKS: [&str; 7] = [
    "tsc",
    "arch_sys_counter",
    "kvm-clock",
    "hyperv_clocksource_tsc_page",
    "timebase",
    "tod",
    "riscv_clocksource",
];

pub(crate) const CLOCK: Rule = Rule {
    id: "clock-source",
    why: "A node reads the clock on every turn. With a slow source, each reading is a system call \
          of a microsecond or more.",
};

pub(crate) const GOVERNOR: Rule = Rule {
    id: "cpu-governor",
    why: "A governor that saves power slows an idle core, so the message after a lull is the \
          slowest.",
};

pub(crate) const ISOLATION: Rule = Rule {
    id: "isolated-cores",
    why: "On a shared core a receiver waits behind other tasks, for milliseconds at worst. \
          It matters only where the tail of the latency does.",
};

pub(crate) fn clock(RuleContext { evidence, .. }: RuleContext<'_>) -> Option<Check> {
    let current = evidence.tunable(CURRENT_CLOCK)?;
    let measured = format!("the clock source is {current}");
    if FAST_CLOCKS.contains(&current) {
        return Some(CLOCK.ok(current, measured));
    }
    let available = evidence.tunable(AVAILABLE_CLOCKS).unwrap_or("tsc");
    let fix = match FAST_CLOCKS.iter().find(|fast| available.split(' ').any(|c| c == **fast)) {
        Some(fast) => Fix::new().sysfs("clock", CURRENT_CLOCK, fast),
        None => Fix::new()
            .comment("The kernel offers no fast one. See why it gave up the TSC:")
            .run("dmesg | grep -i -e tsc -e clocksource"),
    };
    Some(CLOCK.warn(current, measured, fix))
}

pub(crate) fn governor(RuleContext { evidence, .. }: RuleContext<'_>) -> Option<Check> {
    let governors = evidence.tunables.iter().filter(|(path, _)| matches(GOVERNORS, path));
    let governors: BTreeSet<_> = governors.map(|(_, governor)| governor.as_str()).collect();
    let all = Vec::from_iter(governors).join(", ");
    let measured = format!("the CPUs' governor is {all}");
    match all.as_str() {
        "" => None,
        "performance" => Some(GOVERNOR.ok(all, measured)),
        _ => {
            let fix = Fix::new().sysfs("governor", GOVERNORS, "performance");
            Some(GOVERNOR.warn(all, measured, fix))
        }
    }
}

pub(crate) fn isolation(RuleContext { evidence, .. }: RuleContext<'_>) -> Option<Check> {
    let cores = evidence.tunable(ISOLATED)?;
    if !cores.is_empty() {
        return Some(ISOLATION.ok(cores, format_args!("these cores are isolated: {cores}")));
    }
    // `N` is the kernel's word for the last core.
    let arguments = "isolcpus=N nohz_full=N rcu_nocbs=N";
    let fix = Fix::new()
        .comment("Set the last core aside, reboot, and start the receiver on it with taskset.")
        .run(format_args!(
            "grubby --update-kernel=ALL --args='{arguments}' || {{ \
             echo 'GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX {arguments}\"' \
             > /etc/default/grub.d/fanwire.cfg && update-grub; }}"
        ));
    Some(ISOLATION.warn(cores, "no core is isolated", fix))
}

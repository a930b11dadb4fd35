//! The faults that lie in how the two ends are set up.

use std::net::SocketAddrV4;

use crate::Check;
use crate::check::Rule;
use crate::fix::{Fix, shell_name};
use crate::host::{DOMAIN, INTERFACE};
use crate::judge::REVERSE_PATH;
use crate::path::wire::Profile;

const GROUPS: Rule = Rule {
    id: "groups",
    why: "Nodes find each other on the first address of `groups`, at `beacon-port`. \
          Nodes that differ in either never meet.",
};

#[derive(Debug)]
pub(in crate::path) struct End {
    pub profile: Profile,
    /// What `rp_filter` dropped during the test, if that is known.
    filtered: Option<u64>,
}

/// `None` is the probe's own end.
fn place(host: Option<SocketAddrV4>) -> String {
    host.map_or("this host".into(), |host| host.ip().to_string())
}

impl End {
    pub fn new(profile: Profile) -> Self {
        Self { profile, filtered: None }
    }

    /// Takes a later reading of what `rp_filter` has dropped.
    pub fn update(&mut self, drops: Option<u64>) {
        self.filtered = drops.and_then(|now| now.checked_sub(self.profile.rp_filter_drops.get()));
    }

    /// A network for multicast alone is a fair design, so this fails only if something is blocked.
    pub(super) fn misrouted(&self, host: Option<SocketAddrV4>, is_blocked: bool) -> Option<Check> {
        let (used, route) = (self.profile.interface.text(), self.profile.route.text());
        let place = place(host);
        (!route.is_empty() && route != used).then(|| {
            let measured =
                format!("{place} uses {used}, but its route to the other end is {route}");
            let fix = Fix::new().note(format_args!("On {place}:"));
            INTERFACE.fault(
                is_blocked,
                used,
                measured,
                fix.setting("interface", shell_name(&route)),
            )
        })
    }

    /// Other traffic may be filtered too, so it is blamed only for about as much as was `lost`.
    pub(super) fn filtered(&self, host: Option<SocketAddrV4>, lost: u64) -> Option<Check> {
        let (mode, interface) = (self.profile.rp_filter, self.profile.interface.text());
        let dropped =
            self.filtered.filter(|dropped| mode > 0 && lost > 0 && 2 * dropped >= lost)?;
        let place = place(host);
        let measured =
            format!("rp_filter is {mode} on {interface} of {place}, and dropped {dropped} packets");
        let fix = (Fix::new().note(format_args!("On {place}:")).no_reverse_path_filter(&interface))
            .note("Or keep the filter, and add a route to the other end's interface there.");
        Some(REVERSE_PATH.fail(mode, measured, fix))
    }
}

pub(super) fn interface(here: &End, there: &End, host: SocketAddrV4, is_blocked: bool) -> Check {
    let wrong =
        here.misrouted(None, is_blocked).or_else(|| there.misrouted(Some(host), is_blocked));
    wrong.unwrap_or_else(|| {
        let (ours, theirs) = (here.profile.interface.text(), there.profile.interface.text());
        INTERFACE.ok(&*ours, format_args!("{ours} on this host, and {theirs} on {}", host.ip()))
    })
}

/// Each end, with the packets that did not reach it.
pub(super) fn filter(ends: [(&End, Option<SocketAddrV4>, u64); 2]) -> Check {
    let guilty = ends.iter().find_map(|(end, host, lost)| end.filtered(*host, *lost));
    let [ours, theirs] = ends.map(|(end, ..)| end.profile.rp_filter);
    let is_clear = |(end, _, lost): &(&End, _, u64)| match end.profile.rp_filter {
        u8::MAX => false,
        mode => mode == 0 || *lost == 0 || end.filtered.is_some(),
    };
    guilty.unwrap_or_else(|| match ends.iter().all(is_clear) {
        true => REVERSE_PATH.ok(
            ours.max(theirs),
            format_args!("rp_filter is {ours} here and {theirs} there, and is not in the way"),
        ),
        false => REVERSE_PATH.unknown("it could not be read at both ends"),
    })
}

pub(super) fn domain(here: &End, there: &End, host: SocketAddrV4) -> Check {
    let (ours, theirs) = (here.profile.domain.get(), there.profile.domain.get());
    if ours == theirs {
        return DOMAIN.ok(ours, format_args!("both are in domain {ours}"));
    }
    let measured = format!("this host is in domain {ours}, and {} in domain {theirs}", host.ip());
    DOMAIN.fail(ours, measured, Fix::new().setting("domain", theirs))
}

pub(super) fn groups(here: &End, there: &End, host: SocketAddrV4) -> Check {
    let [ours, theirs] = [here, there].map(|end| SocketAddrV4::from(end.profile.beacons));
    if ours == theirs {
        return GROUPS.ok(ours.to_string(), format_args!("both beacon on {ours}"));
    }
    let mut fix = Fix::new();
    if ours.ip() != theirs.ip() {
        fix = fix.note(format_args!("Give --groups the block that {} has.", host.ip()));
    }
    if ours.port() != theirs.port() {
        fix = fix.setting("beacon-port", theirs.port());
    }
    let measured = format!("this host beacons on {ours}, and {} on {theirs}", host.ip());
    GROUPS.fail(ours.to_string(), measured, fix)
}

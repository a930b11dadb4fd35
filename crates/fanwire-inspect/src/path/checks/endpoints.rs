//! The faults that lie in how the two ends are set up.

use std::net::SocketAddrV4;

use crate::Check;
use crate::check::Rule;
use crate::check::{Fix, shell_name};
use crate::host::{DOMAIN, INTERFACE};
use crate::path::wire::Profile;
use crate::rules::REVERSE_PATH;

const GROUPS: Rule = Rule {
    id: "groups",
    why: "Nodes find each other on the first address of `groups`, at `beacon-port`. \
          Nodes that differ in either never meet.",
};

#[derive(Debug)]
pub(in crate::path) struct Endpoint {
    pub profile: Profile,
    /// What `rp_filter` dropped during the test, if that is known.
    filtered: Option<u64>,
}

/// Where an endpoint is, in words. `None` stands for the probe's own host.
fn place(host: Option<SocketAddrV4>) -> String {
    host.map_or("this host".into(), |host| host.ip().to_string())
}

impl Endpoint {
    pub fn new(profile: Profile) -> Self {
        Self { profile, filtered: None }
    }

    /// Takes a later reading of what `rp_filter` has dropped.
    pub fn update(&mut self, drops: Option<u64>) {
        self.filtered = drops.and_then(|now| now.checked_sub(self.profile.rp_filter_drops));
    }

    /// Checks that unicast to the other end leaves by the named interface. A network for multicast
    /// alone is a fair design, so this fails only if a leg is blocked.
    pub(crate) fn misrouted(&self, host: Option<SocketAddrV4>, is_blocked: bool) -> Option<Check> {
        let (used, route) = (self.profile.interface.text(), self.profile.route.text());
        let place = place(host);
        (!route.is_empty() && route != used).then(|| {
            let measured =
                format!("{place} uses {used}, but its route to the other end is {route}");
            let fix = Fix::new().comment(format_args!("On {place}:"));
            INTERFACE.fault(
                is_blocked,
                used,
                measured,
                fix.setting("interface", shell_name(&route)),
            )
        })
    }

    /// Describes what `rp_filter` dropped here. Other traffic may be filtered too, so the filter is
    /// blamed only if it dropped about as much as was `lost`.
    pub(crate) fn filtered(&self, host: Option<SocketAddrV4>, lost: u64) -> Option<Check> {
        let (mode, interface) = (self.profile.rp_filter, self.profile.interface.text());
        let dropped =
            self.filtered.filter(|dropped| mode > 0 && lost > 0 && 2 * dropped >= lost)?;
        let place = place(host);
        let measured =
            format!("rp_filter is {mode} on {interface} of {place}, and dropped {dropped} packets");
        let fix =
            (Fix::new().comment(format_args!("On {place}:")).no_reverse_path_filter(&interface))
                .comment("Or keep the filter, and add a route to the other end's interface there.");
        Some(REVERSE_PATH.fail(mode, measured, fix))
    }
}

pub(crate) fn interface(
    this_end: &Endpoint,
    far_end: &Endpoint,
    host: SocketAddrV4,
    is_blocked: bool,
) -> Check {
    let wrong =
        this_end.misrouted(None, is_blocked).or_else(|| far_end.misrouted(Some(host), is_blocked));
    wrong.unwrap_or_else(|| {
        let (ours, theirs) = (this_end.profile.interface.text(), far_end.profile.interface.text());
        INTERFACE.ok(&*ours, format_args!("{ours} on this host, and {theirs} on {}", host.ip()))
    })
}

/// The check of `rp_filter`. `ends` has each endpoint with the count of packets that did not reach
/// it.
pub(crate) fn filter(ends: [(&Endpoint, Option<SocketAddrV4>, u64); 2]) -> Check {
    let at_fault = ends.iter().find_map(|(end, host, lost)| end.filtered(*host, *lost));
    let [ours, theirs] = ends.map(|(end, ..)| end.profile.rp_filter);
    let is_clear = |(end, _, lost): &(&Endpoint, _, u64)| match end.profile.rp_filter {
        u8::MAX => false,
        mode => mode == 0 || *lost == 0 || end.filtered.is_some(),
    };
    at_fault.unwrap_or_else(|| match ends.iter().all(is_clear) {
        true => REVERSE_PATH.ok(
            ours.max(theirs),
            format_args!("rp_filter is {ours} here and {theirs} there, and is not in the way"),
        ),
        false => REVERSE_PATH.unknown("it could not be read at both ends"),
    })
}

pub(crate) fn domain(this_end: &Endpoint, far_end: &Endpoint, host: SocketAddrV4) -> Check {
    let (ours, theirs) = (this_end.profile.domain, far_end.profile.domain);
    if ours == theirs {
        return DOMAIN.ok(ours, format_args!("both are in domain {ours}"));
    }
    let measured = format!("this host is in domain {ours}, and {} in domain {theirs}", host.ip());
    DOMAIN.fail(ours, measured, Fix::new().setting("domain", theirs))
}

pub(crate) fn groups(this_end: &Endpoint, far_end: &Endpoint, host: SocketAddrV4) -> Check {
    let [ours, theirs] = [this_end, far_end].map(|end| SocketAddrV4::from(end.profile.beacons));
    if ours == theirs {
        return GROUPS.ok(ours.to_string(), format_args!("both beacon on {ours}"));
    }
    let mut fix = Fix::new();
    if ours.ip() != theirs.ip() {
        fix = fix.comment(format_args!("Give --groups the block that {} has.", host.ip()));
    }
    if ours.port() != theirs.port() {
        fix = fix.setting("beacon-port", theirs.port());
    }
    let measured = format!("this host beacons on {ours}, and {} on {theirs}", host.ip());
    GROUPS.fail(ours.to_string(), measured, fix)
}

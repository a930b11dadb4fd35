//! The checks of the running host. This module gathers evidence from the kernel for the module
//! `rules`, and itself checks what only a live host can show: beacons, keys, the interface and the
//! process's rights.

mod beacons;
mod interface;
mod keys;
mod process;
pub(crate) mod read;

use std::time::Duration;

use fanwire_sys::InterfaceError;

use crate::evidence::Evidence;
use crate::{Check, Setup, rules};
pub(crate) use beacons::DOMAIN;
pub(crate) use interface::INTERFACE;

/// Reads the host, listens to the nodes' beacons for `sample`, and reads the counters again.
///
/// # Errors
///
/// Fails if the interface that `setup` names does not exist. An interface that exists but is
/// unusable gives a failed check instead.
pub fn examine(setup: &Setup, sample: Duration) -> Result<Vec<Check>, InterfaceError> {
    let checked = interface::CheckedInterface::choose(setup)?;
    let mut evidence = Evidence::default();
    read::counters(&mut evidence);
    let heard_nodes = beacons::HeardNodes::listen(setup, checked.beacon_interfaces(), sample);
    read::counters(&mut evidence);
    read::tunables(&mut evidence, &checked.name);
    read::card(&mut evidence, &checked.name);
    read::socket_owners(&mut evidence);

    let mut checks = vec![checked.evaluate(setup, &heard_nodes), heard_nodes.check_domain(setup)];
    checks.extend(keys::evaluate(setup, &heard_nodes.by_key(setup.domain)));
    checks.extend([checked.multicast(&evidence), checked.mtu(setup)]);
    checks.extend(rules::host(&evidence, setup, &checked.name));
    checks.extend([process::real_time(&evidence), process::shared_memory()]);
    Ok(checks)
}

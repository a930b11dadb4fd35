//! The checks of the running host.

mod census;
mod interface;
mod keys;
mod process;
pub(crate) mod read;

use std::time::Duration;

use fanwire_sys::InterfaceError;

use crate::evidence::Evidence;
use crate::{Check, Setup, judge};
pub(crate) use census::DOMAIN;
pub(crate) use interface::INTERFACE;

/// Reads the host, listens to the nodes' beacons for `sample`, and reads the counters again.
///
/// # Errors
///
/// If the interface that `setup` names does not exist. One that is unusable is a failed check.
pub fn examine(setup: &Setup, sample: Duration) -> Result<Vec<Check>, InterfaceError> {
    let subject = interface::Subject::choose(setup)?;
    let mut evidence = Evidence::default();
    read::counters(&mut evidence);
    let census = census::Census::take(setup, &subject, sample);
    read::counters(&mut evidence);
    read::knobs(&mut evidence, &subject.name);
    read::card(&mut evidence, &subject.name);
    read::socket_owners(&mut evidence);

    let mut checks = vec![subject.judge(setup, &census), census.judge_domain(setup)];
    checks.extend(keys::judge(setup, &census.by_key(setup.domain)));
    checks.extend([subject.multicast(&evidence), subject.mtu(setup)]);
    checks.extend(judge::host(&evidence, setup, &subject.name));
    checks.extend([process::real_time(&evidence), process::shared_memory()]);
    Ok(checks)
}

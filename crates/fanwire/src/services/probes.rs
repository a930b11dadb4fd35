//! Probes the ports of members that are missing, to tell a crash from a partition.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::time::Duration;

use fanwire_proto::services::{Probe, Services};
use fanwire_proto::{NodeId, Time};
use fanwire_sys::PortProbe;

/// Each takes a descriptor. Members beyond these wait until one has been refused.
const MAX_PROBES: usize = 32;

/// How long a probe waits for its answer before another takes its place.
const PATIENCE: Duration = Duration::from_millis(900);

#[derive(Debug, Default)]
pub(crate) struct Probes(BTreeMap<NodeId, (PortProbe, Time)>);

impl Probes {
    #[inline]
    pub fn serve(&mut self, now: Time, services: &mut Services) {
        while let Some(probe) = services.next_probe() {
            if self.is_refused(now, probe) {
                services.on_refusal(now, probe.node);
            }
        }
    }

    /// Returns whether the member's host has refused this probe or the one before.
    #[cold]
    fn is_refused(&mut self, now: Time, probe: Probe) -> bool {
        if let Some((earlier, began)) = self.0.remove(&probe.node) {
            if earlier.is_refused() {
                return true;
            }
            if now - began < PATIENCE {
                self.0.insert(probe.node, (earlier, began));
                return false;
            }
        }
        if self.0.len() >= MAX_PROBES {
            return false;
        }
        // A node that keeps to its host may have no TCP port, and loopback refuses at any rate.
        match PortProbe::start(probe.address, probe.has_tcp && !probe.address.ip().is_loopback()) {
            Ok(started) if started.is_refused() => true,
            Ok(started) => {
                self.0.insert(probe.node, (started, now));
                false
            }
            Err(error) => error.kind() == ErrorKind::ConnectionRefused,
        }
    }

    /// Closes the probes that are no longer asked after.
    pub fn tidy(&mut self, now: Time) {
        self.0.retain(|_, (_, began)| now - *began < PATIENCE * 3);
    }
}

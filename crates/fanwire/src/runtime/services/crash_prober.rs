//! Probes the ports of members that are missing, to tell a crash from a partition.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::time::Duration;

use fanwire_proto::{NodeId, Time};
use fanwire_services::{CrashProbe, Services};
use fanwire_sys::{Egress, PortProbe};

/// Each probe takes a descriptor. Further members wait until one of the probes has ended.
const MAX_PROBES: usize = 32;

/// How long a probe waits for its answer before another takes its place.
const PROBE_TIMEOUT: Duration = Duration::from_millis(900);

#[derive(Debug, Default)]
pub(crate) struct CrashProber(BTreeMap<NodeId, (PortProbe, Time)>);

impl CrashProber {
    /// A probe leaves by the node's own interface, since a refusal from another network proves
    /// nothing.
    #[inline]
    pub fn serve(
        &mut self,
        now: Time,
        services: &mut Services,
        egress_towards: impl Fn(IpAddr) -> Option<Egress>,
    ) {
        while let Some(probe) = services.next_probe() {
            let egress = egress_towards(probe.address.ip());
            if egress.is_some_and(|egress| self.is_refused(now, probe, &egress)) {
                services.on_probe_refused(now, probe.node);
            }
        }
    }

    /// Returns whether the member's host has refused this probe or the one before.
    #[cold]
    fn is_refused(&mut self, now: Time, probe: CrashProbe, egress: &Egress) -> bool {
        if let Some((earlier, began)) = self.0.remove(&probe.node) {
            if earlier.is_refused() {
                return true;
            }
            if now - began < PROBE_TIMEOUT {
                self.0.insert(probe.node, (earlier, began));
                return false;
            }
        }
        if self.0.len() >= MAX_PROBES {
            return false;
        }
        // A node that keeps to its host may have no TCP port, and loopback refuses at any rate.
        let tcp = probe.has_tcp && !probe.address.ip().is_loopback();
        match PortProbe::start(probe.address, tcp, egress) {
            Ok(started) if started.is_refused() => true,
            Ok(started) => {
                self.0.insert(probe.node, (started, now));
                false
            }
            Err(error) => error.kind() == ErrorKind::ConnectionRefused,
        }
    }

    /// Closes the probes whose members the services no longer ask about.
    pub fn reclaim(&mut self, now: Time) {
        self.0.retain(|_, (_, began)| now - *began < PROBE_TIMEOUT * 3);
    }
}

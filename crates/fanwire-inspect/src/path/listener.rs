//! The listener: the end of the path test that waits and answers.

use std::net::SocketAddrV4;
use std::time::{Duration, Instant};

use fanwire_sys::{Egress, Interface};

use super::responder::{Host, ProbeResponder};
use super::wire::Profile;
use super::{PathError, Via, join, test_group};
use crate::Setup;
use crate::host::read;
use crate::net::{self, SocketSet};

/// The index of the unicast socket. Each interface has two more after it: a socket that has joined
/// the group, and a socket that sends.
const OWN: usize = 0;

const RP_FILTER_CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Listener {
    host: LocalHost,
    sockets: SocketSet,
    responder: ProbeResponder,
    /// What `rp_filter` had dropped, and when that was read.
    filtered: (Option<u64>, Instant),
    has_reported_filter: bool,
}

#[derive(Debug)]
struct LocalHost {
    setup: Setup,
    port: u16,
    /// Never empty.
    interfaces: Vec<Interface>,
}

impl Host for LocalHost {
    fn is_listening_at(&self, address: SocketAddrV4) -> bool {
        address.port() == self.port && self.interfaces.iter().any(|i| i.address == *address.ip())
    }

    fn profile(&self, probe: SocketAddrV4) -> (usize, Profile) {
        let route = net::route_to(*probe.ip()).map(|route| route.index);
        let routed = self.interfaces.iter().position(|one| Some(one.index) == route);
        let index = routed.or(self.interfaces.iter().position(|one| !one.loopback)).unwrap_or(0);
        (index, Profile::new(&self.setup, &self.interfaces[index], *probe.ip()))
    }
}

impl Listener {
    /// If no interface is named, the listener uses them all, and answers each probe by the route to
    /// that probe.
    pub fn open(setup: &Setup) -> Result<Self, PathError> {
        let mut interfaces = if setup.interface.is_none() { net::interfaces() } else { Vec::new() };
        if interfaces.is_empty() {
            interfaces.push(Interface::select(setup.interface.as_deref().unwrap_or("lo"))?);
        }
        let (port, first) = (super::port(setup), &interfaces[0]);
        let is_host_only = interfaces.iter().all(|interface| interface.loopback);
        let address = if is_host_only {
            SocketAddrV4::new(first.address, port)
        } else {
            net::any_address(port)
        };
        // The unicast socket answers on every network, or the listener could not say that the wrong
        // interface is named.
        let own = net::open(address, first, setup.ttl);
        let own = own.and_then(|mut own| own.set_egress(Egress::Routed).map(|()| own));
        let mut sockets = vec![own.map_err(|cause| PathError::Port { port, cause })?];
        for interface in &interfaces {
            sockets.push(join(test_group(setup), interface)?);
            sockets.push(net::open(SocketAddrV4::new(interface.address, 0), interface, setup.ttl)?);
        }
        Ok(Self {
            host: LocalHost { setup: setup.clone(), port, interfaces },
            sockets: SocketSet::new(sockets),
            responder: ProbeResponder::default(),
            filtered: (read::reverse_path_drops(), Instant::now()),
            has_reported_filter: false,
        })
    }

    /// The address and port at which the listener can be probed, on each of its interfaces.
    pub fn addresses(&self) -> impl Iterator<Item = (&str, SocketAddrV4)> {
        let LocalHost { interfaces, port, .. } = &self.host;
        interfaces.iter().map(|one| (one.name.as_str(), SocketAddrV4::new(one.address, *port)))
    }

    /// Answers what arrives within `timeout`, and returns lines to show to the user.
    pub fn serve(&mut self, timeout: Duration) -> Result<Vec<String>, PathError> {
        let mut log = Vec::new();
        for datagram in self.sockets.receive(timeout)? {
            let via = if datagram.socket == OWN { Via::Unicast } else { Via::Multicast };
            let (now, from) = (Instant::now(), datagram.from);
            let Some(answer) = self.responder.answer(now, &self.host, (from, via), &datagram.bytes)
            else {
                continue;
            };
            // Errors are ignored: the probe counts a reply that could not be sent as lost.
            self.sockets.send(OWN, from, &answer.unicast);
            if let Some((interface, bytes)) = answer.multicast {
                self.sockets.send(2 + 2 * interface, test_group(&self.host.setup), &bytes);
            }
            log.extend(answer.is_new.then(|| format!("probed by {}", from.ip())));
        }
        log.extend(self.check_rp_filter());
        Ok(log)
    }

    /// Warns here if `rp_filter` is dropping packets, because a probe whose every packet is
    /// filtered out cannot be told so.
    fn check_rp_filter(&mut self) -> Option<String> {
        if self.has_reported_filter || self.filtered.1.elapsed() < RP_FILTER_CHECK_INTERVAL {
            return None;
        }
        let now = read::reverse_path_drops();
        let (before, _) = std::mem::replace(&mut self.filtered, (now, Instant::now()));
        self.has_reported_filter = now > before;
        self.has_reported_filter.then(|| {
            "rp_filter is dropping packets on this host, perhaps a probe's; run `fanwire doctor` \
             here while the probe runs"
                .into()
        })
    }
}

//! Resolves the names in the setting `peer`, again and again while the node is open. etcd's names
//! are resolved too, if the route to them is to choose the interface.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use fanwire_proto::{Node, Notice, Time, notice};
use fanwire_sys::{hostname, lock};

use crate::error::{Error, Result};
use crate::settings::Settings;

/// How often a name is looked up, and how often while that fails.
const REFRESH: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);

/// The most addresses that are taken from one name.
const MAX_ADDRESSES: usize = 64;

/// A node that has found no other node after this long raises a notice.
const NO_PEERS_NOTICE_DELAY: Duration = Duration::from_secs(2);

/// Stands for a name of this host that leads to loopback here, and to a network on other hosts.
pub(super) const THIS_HOST: Ipv4Addr = Ipv4Addr::UNSPECIFIED;

#[derive(Debug, Default)]
struct Seed {
    /// The addresses that were found last. A failed look-up does not take them away.
    addresses: Vec<SocketAddr>,
    names_this_host: bool,
    /// The name is an etcd endpoint, which only chooses the interface and has notices of its own.
    is_etcd: bool,
    looked_up: bool,
    failing: bool,
}

#[derive(Debug, Default)]
struct ResolverState {
    seeds: Vec<Seed>,
    notices: Vec<Notice>,
    closed: bool,
}

impl ResolverState {
    fn peers(&self) -> impl Iterator<Item = &Seed> {
        self.seeds.iter().filter(|seed| !seed.is_etcd)
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        self.peers().flat_map(|seed| &seed.addresses).copied().collect()
    }

    fn leads_to_a_network(&self) -> bool {
        let is_remote = |seed: &Seed| seed.addresses.iter().any(|at| !at.ip().is_loopback());
        self.seeds.iter().any(|seed| seed.names_this_host || is_remote(seed))
    }

    fn targets(&self) -> Vec<Ipv4Addr> {
        let of_seed = |seed: &Seed| {
            let ip = |address: &SocketAddr| match address {
                _ if seed.names_this_host => Some(THIS_HOST),
                SocketAddr::V4(address) => Some(*address.ip()),
                SocketAddr::V6(_) => None,
            };
            seed.addresses.iter().filter_map(ip).collect::<Vec<_>>()
        };
        let mut targets: Vec<_> = self.seeds.iter().flat_map(of_seed).collect();
        // A node that opens on loopback stays there, so loopback must not be chosen while an
        // unresolved name may lead to a network.
        let is_unresolved = self.seeds.iter().any(|seed| seed.addresses.is_empty());
        if is_unresolved && !targets.is_empty() && !self.leads_to_a_network() {
            targets.push(THIS_HOST);
        }
        targets
    }
}

#[derive(Debug, Default)]
struct SharedSeeds {
    state: Mutex<ResolverState>,
    changed: Condvar,
    has_changes: AtomicBool,
}

/// Each name has a thread, as a look-up can block for seconds and must delay no other.
#[derive(Debug)]
pub(super) struct SeedResolver {
    shared: Arc<SharedSeeds>,
    /// When to check whether any node has been found. `None` before the first duty cycle.
    no_peers_check_due: Option<Time>,
    /// There are no seeds, and other nodes are to be found by multicast.
    relies_on_beacons: bool,
}

impl SeedResolver {
    pub fn start(settings: &Settings) -> Result<Self> {
        let peers = &settings.peers;
        let names =
            if settings.interface.is_some() { peers.clone() } else { settings.bootstrap_hosts() };
        let no_peers_check_due = peers.is_empty().then_some(Time::NEVER);
        let seeds = Self { shared: Arc::default(), no_peers_check_due, relies_on_beacons: false };
        seeds.shared.has_changes.store(!names.is_empty(), Ordering::Release);
        for (index, name) in names.iter().enumerate() {
            let addresses = Vec::from_iter(name.parse());
            let looked_up = !addresses.is_empty();
            let seed =
                Seed { addresses, looked_up, is_etcd: index >= peers.len(), ..Seed::default() };
            lock(&seeds.shared.state).seeds.push(seed);
            if !looked_up {
                let (shared, name) = (seeds.shared.clone(), name.clone());
                let look_up = move || keep_looking_up(&shared, index, &name);
                let started = fanwire_sys::spawn_thread("fanwire-lookup", look_up);
                started.map_err(Error::io("start a thread to look up a peer"))?;
            }
        }
        Ok(seeds)
    }

    /// Has a node with no seeds also raise the notice if it finds no other node.
    pub fn rely_on_beacons(&mut self) {
        (self.no_peers_check_due, self.relies_on_beacons) = (None, true);
    }

    /// Returns the `targets` once one is on a network or every name has been tried, or after
    /// `timeout`.
    pub fn wait(&self, timeout: Duration) -> Vec<Ipv4Addr> {
        let undecided = |state: &mut ResolverState| {
            !state.leads_to_a_network() && state.seeds.iter().any(|seed| !seed.looked_up)
        };
        let waited =
            self.shared.changed.wait_timeout_while(lock(&self.shared.state), timeout, undecided);
        waited.unwrap_or_else(PoisonError::into_inner).0.targets()
    }

    /// The addresses whose route chooses the interface, if none is named.
    pub fn targets(&self) -> Vec<Ipv4Addr> {
        lock(&self.shared.state).targets()
    }

    #[inline]
    pub fn has_work(&self, now: Time) -> bool {
        self.shared.has_changes.load(Ordering::Relaxed)
            || self.no_peers_check_due.is_none_or(|due| now >= due)
    }

    /// Gives the node the present addresses, and the notices about them.
    #[cold]
    pub fn apply(&mut self, now: Time, node: &mut Node) {
        self.shared.has_changes.swap(false, Ordering::Acquire);
        let mut state = lock(&self.shared.state);
        node.discovery_mut().set_seeds(&state.addresses());
        node.discovery_mut()
            .set_unresolved_seeds(state.peers().any(|seed| seed.addresses.is_empty()));
        if now >= *self.no_peers_check_due.get_or_insert(now + NO_PEERS_NOTICE_DELAY) {
            self.no_peers_check_due = Some(Time::NEVER);
            let seeds = node.discovery().silent_seeds();
            if (self.relies_on_beacons || !seeds.is_empty()) && !node.peers().has_ever_heard_any() {
                state.notices.push(notice::no_peer_answers(seeds));
            }
        }
        state.notices.drain(..).for_each(|notice| node.telemetry_writer().notice(now, notice));
    }
}

impl Drop for SeedResolver {
    fn drop(&mut self) {
        lock(&self.shared.state).closed = true;
        self.shared.changed.notify_all();
    }
}

fn look_up(name: &str) -> std::result::Result<Vec<SocketAddr>, String> {
    let found = name.to_socket_addrs().map_err(|error| error.to_string())?;
    let addresses: Vec<_> = found.filter(SocketAddr::is_ipv4).take(MAX_ADDRESSES).collect();
    if addresses.is_empty() { Err("it has no IPv4 address".into()) } else { Ok(addresses) }
}

/// Whether `name` means this host on a network, though it resolves to loopback here. Debian lists a
/// host's own name as 127.0.1.1, and other systems list it as 127.0.0.1. Any other name for
/// 127.0.0.1, such as `localhost`, does mean loopback.
fn names_this_host(name: &str, addresses: &[SocketAddr]) -> bool {
    let first_label = |name: &str| name.split(['.', ':']).next().unwrap_or("").to_lowercase();
    let label = first_label(name);
    let is_own = label == first_label(&hostname()) && label != "localhost";
    addresses.iter().all(|at| at.ip().is_loopback() && (is_own || at.ip() != Ipv4Addr::LOCALHOST))
}

fn keep_looking_up(shared: &SharedSeeds, index: usize, name: &str) {
    loop {
        let found = look_up(name);
        let mut state = lock(&shared.state);
        let seed = &mut state.seeds[index];
        let was_failing = std::mem::replace(&mut seed.failing, found.is_err());
        let pause = if seed.failing { RETRY } else { REFRESH };
        seed.looked_up = true;
        match found {
            Ok(addresses) => {
                seed.names_this_host = names_this_host(name, &addresses);
                seed.addresses = addresses;
            }
            Err(_) if was_failing || seed.is_etcd => {}
            Err(error) => state.notices.push(notice::lookup_failed(name.into(), error)),
        }
        shared.has_changes.store(true, Ordering::Release);
        shared.changed.notify_all();
        let waited = shared.changed.wait_timeout_while(state, pause, |state| !state.closed);
        if waited.unwrap_or_else(PoisonError::into_inner).0.closed {
            return;
        }
    }
}

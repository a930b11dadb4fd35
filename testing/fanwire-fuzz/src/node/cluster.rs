//! Hosts on a network in memory, with the checks that hold whatever is forged.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use fanwire_proto::wire::{ListKind, Packet};
use fanwire_proto::{Config, Network, Repair, Rng, Route, Time, Via};
use fanwire_sys::CountingAllocator;

use super::fabric::{Fabric, Port, Transit};
use super::host::Host;
use super::vandal::{Forgery, Origin, Specimen, Vandal};

/// No host is there, and nothing answers.
pub const STRANGER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(192, 0, 2, 66)), 666);

/// The bytes that an unproven address may be sent for each byte that came from it or named it.
const AMPLIFICATION: usize = 4;
const MOST_GROWTH_IN_A_STEP: isize = 4 << 20;
const LATENCY: Duration = Duration::from_micros(25);
/// Turns in a row in which a node may send nothing and ask for the next at once.
const MOST_IDLE_TURNS: u32 = 200;

/// What one host has had to do with addresses at which there is none.
#[derive(Debug, Default)]
struct Dealings {
    sent: BTreeMap<SocketAddr, Vec<Vec<u8>>>,
    /// The source, size and plain form of each datagram that may have named one.
    received: Vec<(IpAddr, usize, Vec<u8>)>,
}

#[derive(Debug)]
pub struct Cluster {
    pub hosts: Vec<Host>,
    pub(crate) turns: u64,
    pub(super) vandal: Vandal,
    now: Time,
    rng: Rng,
    /// There is no multicast between hosts, and the first is the seed of all.
    seeded: bool,
    fabric: Fabric,
    dealings: Vec<Dealings>,
    idle_turns: Vec<u32>,
}

impl Cluster {
    pub fn new(config: &Config, hosts: u8, seeded: bool) -> Self {
        let mut cluster = Self {
            hosts: Vec::new(),
            turns: 0,
            vandal: Vandal::default(),
            now: Time::ZERO,
            rng: Rng::new(1),
            seeded,
            fabric: Fabric::default(),
            dealings: (0..hosts).map(|_| Dealings::default()).collect(),
            idle_turns: vec![0; hosts.into()],
        };
        cluster.vandal.keys = config.keys.clone();
        for number in 1..=hosts {
            let addresses = [0, 1].map(|net| SocketAddr::from(([10, 0, net, number], 7000)));
            let redundant = config.redundant.map(|_| addresses[1].ip());
            let host = cluster.start(Config {
                interface: addresses[0].ip(),
                redundant,
                port: 7000,
                ..config.clone()
            });
            cluster.fabric.stations.push((host.node.id(), addresses));
            cluster.hosts.push(host);
        }
        cluster
    }

    fn start(&mut self, config: Config) -> Host {
        let mut host = Host::new(config, &mut self.rng, self.now);
        if self.seeded {
            host.node.set_seeds(&[([10, 0, 0, 1], 7000).into()]);
        }
        host
    }

    pub(super) fn restart(&mut self, index: usize) {
        self.fabric.hang_up(|_, ends| ends.contains(&index), index);
        self.hosts[index] = self.start(self.hosts[index].config.clone());
        self.fabric.stations[index].0 = self.hosts[index].node.id();
        self.hosts[index].subscribe("**", Default::default());
        self.hosts[index].join_services();
    }

    pub(super) fn break_links(&mut self) {
        self.fabric.hang_up(|_, _| true, usize::MAX);
    }

    /// Hands a host a datagram by unicast.
    pub fn inject(&mut self, to: usize, from: SocketAddr, bytes: &[u8]) {
        let origin = Origin::Packet { from, via: Via::Unicast, network: Network::A };
        self.within_memory(|cluster| {
            cluster.deliver(&Specimen { to, origin, bytes: bytes.into() }, true)
        });
    }

    pub(super) fn replay(&mut self, forgery: &Forgery) {
        if let Some(copy) = self.vandal.copy(forgery) {
            self.within_memory(|cluster| cluster.deliver(&copy, true));
        }
    }

    /// The last packet or message of each kind that has been on its way.
    pub(crate) fn specimens(&self) -> impl Iterator<Item = Vec<u8>> {
        self.vandal.seen.values().map(|specimen| specimen.bytes.clone())
    }

    fn within_memory(&mut self, step: impl FnOnce(&mut Self)) {
        let before = CountingAllocator::bytes_in_use();
        step(self);
        let growth = CountingAllocator::bytes_in_use() - before;
        assert!(growth < MOST_GROWTH_IN_A_STEP, "one step took {growth} bytes");
    }

    fn deliver(&mut self, specimen: &Specimen, is_forged: bool) {
        let (Specimen { to, origin, bytes }, now) = (specimen, self.now);
        let host = &mut self.hosts[*to];
        let &Origin::Packet { from, via, network } = origin else {
            return host.take_message(origin, bytes);
        };
        let plain = self.vandal.plain(bytes);
        let introduces = matches!(Packet::decode(&plain), Ok((_, Packet::Listing(list))) if list.list == ListKind::Nodes);
        if is_forged || introduces {
            self.dealings[*to].received.push((from.ip(), bytes.len(), plain));
        }
        host.is_stirred = true;
        host.with_queues((*to, &mut self.vandal), |node, sink| match via.link() {
            Some(_) => node.handle_datagram(now, from, via, bytes, sink),
            None => node.handle_copy(now, network, from, via, bytes, sink),
        });
    }

    fn arrive(&mut self, transit: Transit) {
        match transit {
            Transit::Packet(specimen) => {
                let losses = &mut self.hosts[specimen.to].losses;
                if matches!(specimen.origin, Origin::Packet { via, .. } if via.link().is_none())
                    && std::mem::replace(losses, *losses >> 1) & 1 == 1
                {
                    return;
                }
                let forged = self.vandal.see(&specimen);
                self.deliver(forged.as_ref().unwrap_or(&specimen), forged.is_some());
            }
            Transit::Ring(to, link, offer, reader) => {
                self.hosts[to].node.handle_ring(link, Ok((offer, reader)));
            }
            Transit::Hangup(to, via) => {
                let (host, now) = (&mut self.hosts[to], self.now);
                host.is_stirred = true;
                host.with_queues((to, &mut self.vandal), |node, sink| {
                    node.handle_hangup(now, via, "it broke", sink)
                });
            }
        }
    }

    fn show_records(&mut self) {
        for ring in &self.fabric.rings {
            let ring = &mut *ring.lock().unwrap();
            for record in &mut ring.all[ring.shown..] {
                let specimen = Specimen { to: 0, origin: Origin::Record, bytes: record.clone() };
                *record = self.vandal.see(&specimen).unwrap_or(specimen).bytes;
                self.hosts.iter_mut().for_each(|host| host.is_stirred = true);
            }
            ring.shown = ring.all.len();
        }
    }

    fn take_turn(&mut self, index: usize) {
        let (host, now) = (&mut self.hosts[index], self.now);
        let was_stirred = std::mem::take(&mut host.is_stirred);
        let unread =
            host.with_queues((index, &mut self.vandal), |node, sink| node.read_rings(now, sink));
        host.serve();
        let mut port = Port {
            index,
            fabric: &mut self.fabric,
            groups: std::mem::take(&mut host.groups),
            sent: Vec::new(),
        };
        let more = host
            .with_queues((index, &mut self.vandal), |node, sink| node.run(now, &mut port, sink));
        let Port { groups, sent, .. } = port;
        (host.groups, host.is_stirred) = (groups, more || unread);
        let is_idle = !was_stirred && sent.is_empty() && host.deadline() <= now;
        self.idle_turns[index] = if is_idle { self.idle_turns[index] + 1 } else { 0 };
        assert!(self.idle_turns[index] < MOST_IDLE_TURNS, "host {index} spins");
        sent.into_iter()
            .for_each(|(network, route, bytes)| self.route(index, network, route, &bytes));
        self.turns += 1;
    }

    fn route(&mut self, from: usize, mut network: Network, route: Route, bytes: &[u8]) {
        let everyone = (0..self.hosts.len()).filter(|&to| !self.seeded || to == from);
        let (via, receivers): (_, Vec<_>) = match route {
            Route::Beacon => (Via::Multicast, everyone.collect()),
            Route::Group(group) => (
                Via::Multicast,
                everyone.filter(|&to| self.hosts[to].groups.contains(&group)).collect(),
            ),
            Route::Unicast(address) => {
                let Some(to) = self.fabric.host_at(address.ip()) else {
                    return self.note_stray(from, address, bytes);
                };
                let addresses = self.fabric.stations[to].1;
                network = if address == addresses[0] { Network::A } else { Network::B };
                let has_network =
                    network == Network::A || self.hosts[to].config.redundant.is_some();
                (
                    Via::Unicast,
                    (has_network && addresses.contains(&address))
                        .then_some(to)
                        .into_iter()
                        .collect(),
                )
            }
            Route::Link(link) => {
                let Some((via, to)) = self.fabric.far_end(link, from) else { return };
                (via, vec![to])
            }
        };
        let origin =
            Origin::Packet { from: self.fabric.stations[from].1[network as usize], via, network };
        let copy =
            |to| Transit::Packet(Specimen { to, origin: origin.clone(), bytes: bytes.into() });
        self.fabric.transits.extend(receivers.into_iter().map(copy));
    }

    fn note_stray(&mut self, from: usize, to: SocketAddr, bytes: &[u8]) {
        let plain = self.vandal.plain(bytes);
        // A publisher vouches for the addresses in its views (`docs/guide/security.md`).
        let is_for_a_peer = self.hosts[from].config.repair == Repair::Peers
            && Packet::decode(&plain).is_ok_and(|(header, packet)| {
                header.source != self.hosts[from].node.id() || matches!(packet, Packet::Regional(_))
            });
        if !is_for_a_peer {
            self.dealings[from].sent.entry(to).or_default().push(plain);
        }
    }

    pub fn run_for(&mut self, length: Duration) {
        let end = self.now + length;
        while self.now < end {
            self.within_memory(|cluster| {
                cluster.show_records();
                std::mem::take(&mut cluster.fabric.transits)
                    .into_iter()
                    .for_each(|it| cluster.arrive(it));
                for index in 0..cluster.hosts.len() {
                    if cluster.hosts[index].deadline() <= cluster.now {
                        cluster.take_turn(index);
                    }
                }
                cluster.show_records();
            });
            let due = self.hosts.iter().map(Host::deadline).min();
            let due = due.filter(|_| self.fabric.transits.is_empty()).unwrap_or(Time::ZERO);
            self.now = due.min(end).max(self.now + LATENCY);
            self.hosts.iter_mut().for_each(|host| host.now = self.now);
        }
    }

    /// What a host has sent to an address at which there is none.
    pub fn strays(&self, host: usize, to: SocketAddr) -> &[Vec<u8>] {
        self.dealings[host].sent.get(&to).map_or(&[], Vec::as_slice)
    }

    /// Lets go of the copies that [`check_amplification`](Self::check_amplification) needs.
    pub fn forget_dealings(&mut self) {
        self.dealings.fill_with(Dealings::default);
    }

    pub fn check_amplification(&self) {
        // A second address is taken on the word of the first (`docs/guide/security.md`).
        for (_, dealings) in self
            .hosts
            .iter()
            .zip(&self.dealings)
            .filter(|(host, _)| host.config.redundant.is_none())
        {
            for (address, sent) in &dealings.sent {
                let octets = match address.ip() {
                    IpAddr::V4(ip) => ip.octets().to_vec(),
                    IpAddr::V6(ip) => ip.octets().to_vec(),
                };
                let paying = dealings.received.iter().filter(|(from, _, plain)| {
                    *from == address.ip() || memchr::memmem::find(plain, &octets).is_some()
                });
                let paid: usize = paying.map(|(_, size, _)| size).sum();
                let sent: usize = sent.iter().map(Vec::len).sum();
                assert!(sent <= AMPLIFICATION * paid, "{address} got {sent} bytes for {paid}");
            }
        }
    }
}

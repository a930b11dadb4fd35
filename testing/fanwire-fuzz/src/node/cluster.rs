//! Runs hosts on the simulator's network, with the checks that must hold whatever is forged.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use fanwire_proto::wire::{ListKind, Packet};
use fanwire_proto::{
    Config, Identity, Network, Repair, Rng, Route, SubscriptionOptions, Time, Transport, Via,
};
use fanwire_sim::{Datagram, Lan, Multicast, NodeSpec, Placement, Received, UncheckedNetwork};
use fanwire_sys::CountingAllocator;

use super::amplification::TrafficLog;
use super::host::Host;
use super::mutator::{Mutation, Origin, Sample, SharedMutator};
use super::ring::MutatingReader;

const MAX_GROWTH_PER_STEP: isize = 4 << 20;
/// The clock advances by at least this much at each step.
const MIN_STEP: Duration = Duration::from_micros(25);
/// Duty cycles in a row in which a node may send nothing and ask for the next at once.
const MAX_IDLE_CYCLES: u32 = 200;
/// The bytes that an attempt to connect by TCP counts as.
const SYN_SIZE: usize = 60;

#[derive(Debug)]
pub struct Cluster {
    pub hosts: Vec<Host>,
    /// The duty cycles of all hosts so far.
    pub(super) cycles: u64,
    pub(super) mutator: SharedMutator,
    network: UncheckedNetwork,
    now: Time,
    rng: Rng,
}

impl Cluster {
    /// With `seeded`, multicast does not pass between hosts, and the first host is the seed of all.
    pub fn new(config: &Config, count: u16, seeded: bool) -> Self {
        let mut cluster = Self {
            hosts: Vec::new(),
            cycles: 0,
            mutator: SharedMutator::new(config.keys.clone()),
            network: UncheckedNetwork::new(1),
            now: Time::ZERO,
            rng: Rng::new(1),
        };
        let shares_memory = config.shares_memory || config.transport == Some(Transport::Shm);
        let place = |index| Placement {
            host: if shares_memory { 1 } else { 1 + index },
            port: 7000 + index,
            host_only: false,
        };
        for index in 0..count {
            let spec = NodeSpec {
                place: Some(place(index)),
                multicast: if seeded { Multicast::NoWay } else { Multicast::BothWays },
                seeds: Vec::from_iter(seeded.then(|| place(0).address())),
                redundant_lan: config.redundant.map(|_| Lan::Second),
                ..config.clone().into()
            };
            let host = cluster.start(index.into(), spec);
            cluster.hosts.push(host);
        }
        cluster
    }

    fn start(&mut self, index: usize, mut spec: NodeSpec) -> Host {
        let [id, salt, secret, seed] = [(); 4].map(|()| self.rng.next_u64());
        let identity = Identity { id: id.into(), salt, secret, seed };
        let key = self.network.attach(identity.id, &mut spec);
        Host::new(index, key, spec, identity, self.mutator.clone(), self.now)
    }

    pub(super) fn restart(&mut self, index: usize) {
        self.network.detach(self.now, self.hosts[index].key);
        let mut host = self.start(index, self.hosts[index].spec.clone());
        host.traffic = std::mem::take(&mut self.hosts[index].traffic);
        host.subscribe("**", SubscriptionOptions::default());
        host.join_services();
        self.hosts[index] = host;
    }

    pub(super) fn sever_links(&mut self) {
        self.hosts.iter().for_each(|host| self.network.sever_links(self.now, host.key));
    }

    /// Hands a host a forged datagram by unicast.
    pub fn inject(&mut self, to: usize, from: SocketAddr, bytes: &[u8]) {
        let origin = Origin::Packet { from, via: Via::Unicast, network: Network::A };
        let sample = Sample { to, origin, bytes: bytes.into() };
        self.check_growth(|cluster| cluster.deliver(&sample, true));
    }

    /// Delivers an altered copy of the last sample of the mutation's target.
    pub(super) fn replay(&mut self, mutation: &Mutation) {
        let copy = self.mutator.lock().copy(mutation);
        if let Some(copy) = copy {
            self.check_growth(|cluster| cluster.deliver(&copy, true));
        }
    }

    /// The last packet or message of each kind that has been on its way.
    pub fn samples(&self) -> Vec<Vec<u8>> {
        self.mutator.lock().latest.values().map(|sample| sample.bytes.clone()).collect()
    }

    pub fn run_for(&mut self, length: Duration) {
        let end = self.now + length;
        while self.now < end {
            self.check_growth(Self::step);
            let due = |host: &Host| host.deadline().min(self.network.due(self.now, host.key));
            let next = self.hosts.iter().map(due).fold(end, Time::min);
            self.now = next.max(self.now + MIN_STEP);
            self.hosts.iter_mut().for_each(|host| host.now = self.now);
        }
    }

    fn check_growth(&mut self, step: impl FnOnce(&mut Self)) {
        let before = CountingAllocator::bytes_in_use();
        step(self);
        let growth = CountingAllocator::bytes_in_use() - before;
        assert!(growth < MAX_GROWTH_PER_STEP, "one step took {growth} bytes");
    }

    /// Gives each host what has arrived, and a duty cycle if one is due.
    fn step(&mut self) {
        for index in 0..self.hosts.len() {
            for received in self.network.receive(self.now, self.hosts[index].key) {
                self.on_received(index, received);
            }
            if self.hosts[index].deadline() <= self.now {
                self.run_cycle(index);
            }
        }
        if self.network.take_ring_writes() {
            self.hosts.iter_mut().for_each(|host| host.is_dirty = true);
        }
    }

    fn on_received(&mut self, to: usize, received: Received) {
        match received {
            Received::Packet { via, .. } if via.link().is_none() && self.hosts[to].loses_next() => {
            }
            Received::Packet { from, via, network, bytes } => {
                let sample = Sample { to, origin: Origin::Packet { from, via, network }, bytes };
                let forged = self.mutator.lock().intercept(&sample);
                self.deliver(forged.as_ref().unwrap_or(&sample), forged.is_some());
            }
            Received::Ring(link, offer, reader) => {
                let reader = Box::new(MutatingReader::new(reader, self.mutator.clone()));
                self.hosts[to].node.handle_ring(link, Ok((offer, reader)));
            }
            Received::Hangup { from, via, error } => {
                // Only a refused attempt to connect ends a link to an address with no host.
                if !self.has_host(from.ip()) {
                    self.hosts[to].traffic.on_send(from, vec![0; SYN_SIZE]);
                }
                let now = self.now;
                self.hosts[to].is_dirty = true;
                self.hosts[to].with_sink(|node, sink| node.handle_hangup(now, via, error, sink));
            }
        }
    }

    fn deliver(&mut self, Sample { to, origin, bytes }: &Sample, is_forged: bool) {
        let (host, now) = (&mut self.hosts[*to], self.now);
        let &Origin::Packet { from, via, network } = origin else {
            return host.inject_message(origin, bytes);
        };
        let plain = self.mutator.lock().plain(bytes);
        let lists_nodes = matches!(
            Packet::decode(&plain),
            Ok((_, Packet::Listing(listing))) if listing.list == ListKind::Nodes
        );
        if is_forged || lists_nodes {
            host.traffic.on_receive(from.ip(), bytes.len(), plain);
        }
        host.is_dirty = true;
        host.with_sink(|node, sink| match via.link() {
            Some(_) => node.handle_link_packet(now, from, via, bytes, sink),
            None => node.handle_datagram(now, network, from, via, bytes, sink),
        });
    }

    fn run_cycle(&mut self, index: usize) {
        let (host, now) = (&mut self.hosts[index], self.now);
        let was_dirty = std::mem::take(&mut host.is_dirty);
        let mut more = host.with_sink(|node, sink| node.read_rings(now, sink));
        host.run_application();
        let sent = self.network.run(now, host.key, |io| {
            more |= host.with_sink(|node, sink| node.run(now, io, sink));
        });
        host.is_dirty = more;
        let is_idle = !was_dirty && sent.is_empty() && host.deadline() <= now;
        host.idle_cycles = if is_idle { host.idle_cycles + 1 } else { 0 };
        assert!(host.idle_cycles < MAX_IDLE_CYCLES, "host {index} spins");
        sent.iter().for_each(|datagram| self.log_if_to_unknown(index, datagram));
        self.cycles += 1;
    }

    fn has_host(&self, ip: IpAddr) -> bool {
        let configs = self.hosts.iter().map(|host| &host.spec.config);
        let mut addresses = configs.flat_map(|config| [Some(config.interface), config.redundant]);
        ip == Ipv4Addr::LOCALHOST || addresses.any(|address| address == Some(ip))
    }

    fn log_if_to_unknown(&mut self, from: usize, datagram: &Datagram) {
        let Route::Unicast(to) = datagram.route else { return };
        let host = &self.hosts[from];
        // The addresses in a publisher's views need no validation (`docs/guide/security.md`).
        let is_for_a_peer = host.spec.config.repair == Repair::Peers
            && Packet::decode(datagram.plain()).is_ok_and(|(header, packet)| {
                header.source != host.node.id() || matches!(packet, Packet::Regional(_))
            });
        if !is_for_a_peer && !self.has_host(to.ip()) {
            self.hosts[from].traffic.on_send(to, datagram.plain().into());
        }
    }

    /// The packets that a host has sent to an address at which there is no host.
    pub fn sent_to_unknown(&self, host: usize, to: SocketAddr) -> &[Vec<u8>] {
        self.hosts[host].traffic.sent_to(to)
    }

    /// Frees the copies of packets that [`Self::check_amplification`] needs.
    pub fn clear_traffic_log(&mut self) {
        self.hosts.iter_mut().for_each(|host| host.traffic = TrafficLog::default());
    }

    pub fn check_amplification(&self) {
        // A node's second address needs no validation (`docs/guide/security.md`).
        let checked = self.hosts.iter().filter(|host| host.spec.config.redundant.is_none());
        checked.for_each(|host| host.traffic.check());
    }
}

//! Who else is there: beacons, and noticing silence (wire format, "Discovery").

mod beacons;
mod bootstrap;
pub(crate) mod membership;
pub(crate) mod migration;
mod peer;
mod peer_list;
mod registry_peers;
mod search;
mod seed_candidates;
pub(crate) mod survey;
pub(crate) mod versions;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use self::beacons::Call;
use self::bootstrap::Bootstrap;
pub use self::bootstrap::DiscoveryError;
use self::migration::Move;
pub use self::peer::Peer;
use self::peer_list::PeerListFetch;
use self::registry_peers::RegistryPeers;
use self::search::Search;
use self::seed_candidates::SeedCandidates;
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::limits::MAX_PEERS;
use crate::base::time::{Backoff, Time};
pub(crate) use crate::transport::amplification::AmplificationLimit;
use crate::transport::{PacketSource, Via};
use crate::wire::Unreachable;
use crate::wire::{Beacon, Header, ListWriter, ListedNode, Listing};

const MAX_NAME: usize = 64;

/// The beacons of a burst that ask for an answer. The rest are only heard.
const SOLICITS: u8 = 3;

/// A node whose views are watched tells of a change this soon after its last beacon.
const CHANGE_GAP: Duration = Duration::from_millis(20);

/// What a node's beacon says of what it does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Record {
    pub publishes: bool,
    pub subscribes: bool,
    pub version: u64,
}

#[derive(Debug)]
pub(crate) struct Discovery {
    id: NodeId,
    config: Config,
    record: Record,
    unreachable: Unreachable,
    peers: BTreeMap<NodeId, Peer>,
    seed_candidates: SeedCandidates,
    /// With one, multicast beacons are neither sent nor heeded.
    register: Option<Box<RegistryPeers>>,
    peer_list: PeerListFetch,
    search: Search,
    bootstrap: Bootstrap,
    /// Spares a busy stream a look-up for each packet.
    last_heard: Option<(NodeId, Time)>,
    beacon: Backoff,
    announced: Time,
    /// Another node has asked after a view, so changes are not left for the next regular beacon.
    is_watched: bool,
    /// Grows when a node changes its topics or patterns, or goes.
    changes: u64,
    solicits_left: u8,
    calls: Vec<Call>,
    sweep_due: Time,
    /// Another node of this domain has been heard, though it may have gone since.
    pub has_had_company: bool,
    has_overflowed: bool,
    told_of_overflow: bool,
}

impl Discovery {
    pub fn new(config: &Config, id: NodeId) -> Self {
        let mut config = config.clone();
        while config.name.len() > MAX_NAME {
            config.name.pop();
        }
        let mut addresses = [config.interface].into_iter().chain(config.redundant);
        let bootstrap = Bootstrap::new(addresses.any(|ip| !ip.is_unspecified()));
        Self {
            id,
            config,
            record: Record::default(),
            unreachable: Unreachable::default(),
            peers: BTreeMap::new(),
            seed_candidates: SeedCandidates::default(),
            register: None,
            peer_list: PeerListFetch::default(),
            search: Search::default(),
            bootstrap,
            last_heard: None,
            beacon: Backoff::starting_now(Duration::from_secs(1)),
            announced: Time::ZERO,
            is_watched: false,
            changes: 0,
            solicits_left: 0,
            calls: Vec::new(),
            sweep_due: Time::NEVER,
            has_had_company: false,
            has_overflowed: false,
            told_of_overflow: false,
        }
    }

    fn interval(&self) -> Duration {
        self.config.beacon_interval()
    }

    /// The addresses that this node has at the moment, one for each network.
    fn own_sockets(&self) -> impl Iterator<Item = SocketAddr> {
        let ips = [self.config.interface].into_iter().chain(self.config.redundant);
        ips.filter(|ip| !ip.is_unspecified()).map(|ip| SocketAddr::new(ip, self.config.port))
    }

    /// A node with no address on a network still works on its host.
    fn own_socket(&self) -> SocketAddr {
        self.own_sockets().next().unwrap_or((Ipv4Addr::LOCALHOST, self.config.port).into())
    }

    /// Tells the peers at once, since they find a new address only by hearing from it.
    pub fn set_interface(&mut self, now: Time, interface: IpAddr, redundant: Option<IpAddr>) {
        (self.config.interface, self.config.redundant) = (interface, redundant);
        if self.own_sockets().next().is_some() && self.bootstrap.note_address() {
            self.search.on_first_address(now);
        }
        self.peer_list.distrust_digests(now + self.config.node_timeout);
        self.solicit();
    }

    pub fn peer(&self, node: NodeId) -> Option<&Peer> {
        self.peers.get(&node)
    }

    pub fn follow(&mut self, moved: Move) {
        if let Some(peer) = self.peers.get_mut(&moved.node).filter(|p| p.address == moved.from) {
            peer.address = moved.to;
            self.changes += 1;
        }
    }

    /// Beacons come faster while they have this to tell, as some may be lost.
    #[inline]
    pub fn set_unreachable(&mut self, unreachable: Unreachable) {
        let before = std::mem::replace(&mut self.unreachable, unreachable);
        if !unreachable.stalled.is_empty() || unreachable.rechecks > before.rechecks {
            self.beacon.bring_forward(self.announced + self.interval() / 4);
        }
    }

    /// Where other nodes are to reach this one.
    pub fn address(&self) -> SocketAddr {
        self.config.advertise.unwrap_or(self.own_socket())
    }

    pub fn redundant_address(&self) -> Option<SocketAddr> {
        self.own_sockets().nth(1)
    }

    /// The open nodes of every domain, this one included.
    pub fn peers(&self) -> impl Iterator<Item = &Peer> {
        self.peers.values().filter(|peer| !peer.closed)
    }

    /// The other open nodes of this domain.
    pub fn company(&self) -> impl Iterator<Item = &Peer> {
        self.peers().filter(|peer| peer.domain == self.config.domain && peer.id != self.id)
    }

    pub fn changes(&self) -> u64 {
        self.changes
    }

    pub fn version(&self) -> u64 {
        self.record.version
    }

    pub fn note_watcher(&mut self) {
        self.is_watched = true;
    }

    /// Whether a node's beacons have lately come by multicast.
    pub fn hears(&self, now: Time, node: NodeId) -> bool {
        self.peers.get(&node).is_some_and(|peer| peer.is_heard(now, self.interval()))
    }

    /// A node that takes up a role looks for its counterparts at once.
    pub fn set_record(&mut self, record: Record) {
        let before = std::mem::replace(&mut self.record, record);
        if (record.publishes && !before.publishes) || (record.subscribes && !before.subscribes) {
            self.solicit();
        } else if self.is_watched && record != before {
            self.beacon.bring_forward(self.announced + CHANGE_GAP);
        }
    }

    pub fn solicit(&mut self) {
        self.beacon = Backoff::starting_now(Duration::from_millis(1));
        self.solicits_left = SOLICITS;
        self.seed_candidates.hurry();
    }

    pub fn set_seeds(&mut self, seeds: &[SocketAddr]) {
        self.seed_candidates.set_seeds(seeds);
    }

    pub fn set_registered(&mut self, nodes: &[ListedNode]) {
        let others = nodes.iter().copied().filter(|node| node.id != self.id);
        self.register.get_or_insert_default().set(others);
        self.note_register();
    }

    pub fn is_seed(&self, address: SocketAddr) -> bool {
        self.seed_candidates.seeds().any(|seed| seed == address)
    }

    /// Until when more nodes are to be expected through the seeds.
    #[inline]
    pub fn searches_until(&self) -> Time {
        self.search.until
    }

    /// A handshake has begun, which takes another round trip.
    pub fn note_handshake(&mut self, now: Time) {
        self.search.on_step(now);
    }

    /// The seeds at which no node is known.
    pub fn silent_seeds(&self) -> impl Iterator<Item = SocketAddr> {
        self.seed_candidates.seeds().filter(|seed| !self.peers().any(|peer| peer.is_at(*seed)))
    }

    fn call(&mut self, call: Call) {
        if self.calls.len() < MAX_PEERS {
            self.calls.push(call);
        }
    }

    #[inline]
    pub fn heard(&mut self, now: Time, node: NodeId) {
        if self.last_heard.is_some_and(|(last, until)| last == node && now < until) {
            return;
        }
        self.last_heard = Some((node, now + Duration::from_millis(1)));
        if let Some(peer) = self.peers.get_mut(&node) {
            peer.heard = now;
        }
    }

    /// Starts to watch a node. `None` if it has closed, or there are too many.
    pub fn enrol(&mut self, now: Time, header: Header, address: SocketAddr) -> Option<&mut Peer> {
        if self.peers.len() >= MAX_PEERS && !self.peers.contains_key(&header.source) {
            self.has_overflowed = true;
            return None;
        }
        self.sweep_due = self.sweep_due.min(now + self.interval());
        self.has_had_company |= header.domain == self.config.domain && header.source != self.id;
        let peer = self.peers.entry(header.source).or_insert_with(|| Peer::new(header, address));
        peer.heard = now;
        Some(peer).filter(|peer| !peer.closed)
    }

    /// Whether a node has been turned away for lack of room. It says so once.
    pub fn take_overflow(&mut self) -> bool {
        self.has_overflowed && !std::mem::replace(&mut self.told_of_overflow, true)
    }

    /// The node has been through a handshake, so it is really at its address.
    pub fn mark_validated(&mut self, node: NodeId) {
        self.peers.get_mut(&node).into_iter().for_each(|peer| peer.proven = true);
    }

    /// Returns the node's address, unless it had already closed.
    pub fn on_beacon(
        &mut self,
        now: Time,
        from: PacketSource,
        header: Header,
        beacon: &Beacon<'_>,
    ) -> Option<SocketAddr> {
        if self.register.is_some() && from.via == Via::Multicast {
            return None;
        }
        let (interval, timeout) = (self.interval(), self.config.node_timeout);
        let same_domain = header.domain == self.config.domain;
        let is_counterpart = same_domain
            && header.source != self.id
            && (beacon.publishes && self.record.subscribes
                || beacon.subscribes && self.record.publishes);
        if from.via == Via::Unicast {
            let second = beacon.redundant.unwrap_or(beacon.address);
            self.note_progress(now, header.source, [from.address, beacon.address, second]);
            if same_domain && !beacon.leaving {
                self.note_answer(header.source, [from.address, beacon.address, second]);
            }
        }
        let peer = self.enrol(now, header, from.address)?;
        let known = (peer.version, peer.address);
        let observed = peer.on_beacon(now, from, beacon, timeout);
        let is_news = beacon.leaving || known != (peer.version, peer.address);
        // Multicast may work in one direction only, so a stranger is told of this node.
        let greet = is_counterpart && !peer.acquainted && !beacon.leaving;
        peer.acquainted |= beacon.solicit;
        let call = Call::to(peer, !beacon.solicit, now, interval);
        self.changes += u64::from(is_news);
        if beacon.solicit || greet {
            self.call(Call { to: observed, ..call });
        }
        let compares = same_domain && from.via == Via::Unicast && beacon.peer_list != 0;
        if compares
            && (beacon.peer_list != self.digest(observed) || !self.peer_list.trusts_digests(now))
            && let Some(peer) = self.peers.get_mut(&header.source).filter(|peer| !peer.closed)
        {
            peer.differs = call.direct;
            self.peer_list.consider(now, peer, observed, beacon.peer_list);
        }
        Some(call.to)
    }

    fn note_progress(&mut self, now: Time, node: NodeId, addresses: [SocketAddr; 3]) {
        // A node that is one of its own seeds waits for the others.
        let is_there = |seed| addresses.contains(&seed);
        let is_awaited = node != self.id || self.seed_candidates.seeds().all(is_there);
        let is_registered = self.register.as_ref().is_some_and(|register| register.has(node));
        if is_registered || (is_awaited && self.seed_candidates.seeds().any(is_there)) {
            self.search.on_answer(now);
        }
        if !self.peers.contains_key(&node) {
            self.search.on_step(now);
        }
    }

    /// Tells a node of this one, in case multicast and the answers to its own calls have not.
    pub fn remind(&mut self, now: Time, node: NodeId) {
        if let Some(peer) = self.peers.get(&node) {
            self.call(Call::to(peer, false, now, self.interval()));
        }
    }

    /// The nodes that one at `asker` could reach, this one included.
    fn introductions(&self, asker: SocketAddr) -> impl Iterator<Item = ListedNode> {
        let listed = self.company().filter_map(move |p| Some((p.id, p.address_for(asker)?)));
        listed.chain([(self.id, self.address())]).map(|(id, address)| ListedNode { id, address })
    }

    fn digest(&self, asker: SocketAddr) -> u64 {
        self.introductions(asker).fold(0, |digest, node| digest ^ u64::from(node.id))
    }

    /// Lists nodes from an index on, and returns whether more remain.
    pub fn list_nodes(&self, asker: SocketAddr, from: usize, list: &mut ListWriter<'_>) -> bool {
        // The asker may reach a node on only one of its two networks.
        let each_address = |node: ListedNode| {
            let beside = self.peers.get(&node.id).and_then(|peer| peer.beside(node.address));
            [node].into_iter().chain(beside.map(|address| ListedNode { address, ..node }))
        };
        !self.introductions(asker).flat_map(each_address).skip(from).all(|node| list.push(&node))
    }

    /// Returns the addresses that are now to be called.
    pub fn on_listing(&mut self, now: Time, node: NodeId, listing: &Listing) -> Vec<SocketAddr> {
        let (again, mut strangers) = (now + self.config.node_timeout, Vec::new());
        let Some(peer) = self.peers.get_mut(&node) else { return strangers };
        if self.peer_list.on_listing(now, peer, listing, again) {
            self.search.on_step(now);
            let is_stranger = |n: &ListedNode| n.id != self.id && !self.peers.contains_key(&n.id);
            for stranger in listing.nodes.iter().filter(is_stranger) {
                self.seed_candidates.introduce(now, stranger);
                strangers.push(stranger.address);
            }
            // Two nodes that move at once call each other's old addresses, and need a third's word.
            let has_moved = !self.peer_list.trusts_digests(now);
            for listed in listing.nodes.iter().filter(|_| has_moved) {
                let peer = self.peers.get(&listed.id).filter(|peer| peer.id != self.id);
                if let Some(peer) = peer.filter(|peer| !peer.closed && !peer.is_at(listed.address))
                {
                    let call = Call::to(peer, true, now, self.interval());
                    self.call(Call { to: listed.address, ..call });
                    strangers.push(listed.address);
                }
            }
        }
        strangers
    }

    /// The address may now be sent what was beyond its allowance.
    pub fn on_proof(&mut self, address: SocketAddr) {
        self.peer_list.on_proof(address);
    }

    #[inline]
    pub fn is_sweep_due(&self, now: Time) -> bool {
        now >= self.sweep_due
    }

    /// Asks after the nodes whose beacons are overdue, so that loss alone does not make one seem
    /// dead, and returns those that have been silent for too long.
    pub fn sweep(&mut self, now: Time) -> Vec<NodeId> {
        let (timeout, interval) = (self.config.node_timeout, self.interval());
        let overdue = interval * 3 / 2;
        let mut silent = Vec::new();
        for (node, peer) in self.peers.extract_if(.., |_, peer| now - peer.heard >= timeout) {
            silent.push(node);
            self.register.iter_mut().for_each(|register| register.call_again(node));
            // With no multicast and no seed left, nothing else would end a partition.
            if peer.proven && !peer.closed && !peer.is_heard(peer.heard, interval) {
                self.seed_candidates.remember(now, ListedNode { id: node, address: peer.address });
            }
        }
        self.changes += silent.len() as u64;
        self.sweep_due = Time::NEVER;
        for peer in self.peers.values() {
            let mut due = peer.heard + timeout;
            if peer.domain == self.config.domain && !peer.closed {
                if now - peer.heard >= overdue {
                    self.calls.push(Call::to(peer, true, now, interval));
                }
                due = due.min((peer.heard + overdue).max(now + timeout / 50));
            }
            self.sweep_due = self.sweep_due.min(due);
        }
        silent
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        let register = self.register.as_ref().map_or(Time::NEVER, |register| register.deadline());
        self.beacon.due().min(self.sweep_due).min(self.seed_candidates.deadline()).min(register)
    }
}

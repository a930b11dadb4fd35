//! Finds the other nodes, and notices when they move or fall silent (wire format, "Discovery").
//!
//! Nodes announce themselves with beacons: by multicast, and by unicast to seeds and to the nodes
//! of a registry such as etcd. This layer also asks nodes for their listings and topic membership.
//! It uses `base`, `wire`, `telemetry` and `transport`, and knows nothing of sessions or lanes.

mod beacons;
mod bootstrap;
mod error;
mod membership;
mod migration;
mod peer;
mod peer_list;
mod peer_table;
mod registry_peers;
mod search;
mod seed_candidates;
mod survey;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

pub(crate) use self::beacons::Advertisement;
use self::beacons::{BeaconSender, UnicastBeacon};
use self::bootstrap::Bootstrap;
pub use self::error::DiscoveryError;
pub(crate) use self::membership::Views;
pub use self::membership::{Members, TopicView};
pub(crate) use self::migration::{Move, PathValidator};
pub use self::peer::Peer;
use self::peer_list::PeerListFetch;
pub(crate) use self::peer_table::PeerTable;
use self::survey::Survey;
pub use self::survey::{Lists, SurveyedLane, SurveyedTopic};
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::transport::{AmplificationLimit, PacketSource, TxContext, Via};
use crate::wire::{Beacon, Header, ListKind, ListWriter, ListedNode, Listing};

/// A node's search for other nodes, and what the search has found.
#[derive(Debug)]
pub struct Discovery {
    own: Header,
    pub(crate) peers: PeerTable,
    pub(crate) beacons: BeaconSender,
    pub(crate) bootstrap: Bootstrap,
    peer_list: PeerListFetch,
    survey: Survey,
}

impl Discovery {
    /// Where other nodes are to reach this one.
    pub fn address(&self) -> SocketAddr {
        self.beacons.address()
    }

    /// Where other nodes reach this one on its second network.
    pub fn redundant_address(&self) -> Option<SocketAddr> {
        self.beacons.redundant_address()
    }

    /// Asks every node for a beacon.
    pub fn solicit(&mut self) {
        self.beacons.solicit();
        self.bootstrap.seeds.retry_now();
    }

    /// Sets the addresses through which other nodes are found where multicast finds none.
    pub fn set_seeds(&mut self, seeds: &[SocketAddr]) {
        self.bootstrap.seeds.set_seeds(seeds);
    }

    /// Says whether some seeds have a name for which the caller has no address yet.
    pub fn set_unresolved_seeds(&mut self, any: bool) {
        self.bootstrap.has_unresolved_seeds = any;
    }

    /// A registry takes the place of multicast beacons, and has yet to give its list.
    pub fn await_registry(&mut self) {
        self.bootstrap.await_registry();
    }

    /// Sets the nodes that the registry lists. From the first call on, the registry takes the place
    /// of multicast beacons. A node that drops out of the list is kept until it falls silent.
    pub fn set_registered(&mut self, nodes: &[ListedNode]) {
        self.bootstrap.set_registered(nodes, &self.peers);
    }

    /// Why finding no other node does not show that there is none. `None` once the seeds or the
    /// registry have answered, and for a node that has neither.
    pub fn error(&self) -> Option<DiscoveryError> {
        self.bootstrap.error()
    }

    /// The seeds at which no node is known.
    pub fn silent_seeds(&self) -> Vec<SocketAddr> {
        let is_silent = |seed: &SocketAddr| !self.peers.open().any(|peer| peer.is_at(*seed));
        self.bootstrap.seeds.seeds().filter(is_silent).collect()
    }

    /// Starts to fetch the topics, patterns and lanes of the peers in this domain.
    pub fn start_survey(&mut self) {
        self.survey.start(self.peers.in_domain(), ListKind::Topics, usize::MAX);
    }

    /// Starts to fetch the peers' statistics, with at most `limit` topics and patterns of each.
    pub fn start_sample(&mut self, limit: usize) {
        self.survey.start(self.peers.in_domain(), ListKind::Statistics, limit);
    }

    /// The survey's lists, once every peer has answered or been given up.
    pub fn finish_survey(&mut self) -> Option<BTreeMap<NodeId, Lists>> {
        (self.survey.deadline() == Time::NEVER).then(|| self.survey.finish())
    }

    /// Ends the survey, with as much of its lists as has arrived.
    pub fn take_partial_survey(&mut self) -> BTreeMap<NodeId, Lists> {
        self.survey.finish()
    }

    pub(crate) fn new(config: &Config, id: NodeId) -> Self {
        let beacons = BeaconSender::new(config, id);
        Self {
            own: Header { domain: config.domain, source: id },
            peers: PeerTable::new(config, id),
            bootstrap: Bootstrap::new(config, id, beacons.has_address()),
            beacons,
            peer_list: PeerListFetch::default(),
            survey: Survey::new(config.datagram),
        }
    }

    /// Tells the peers at once, since they find a new address only by hearing from it.
    pub(crate) fn set_interface(&mut self, now: Time, primary: IpAddr, redundant: Option<IpAddr>) {
        self.beacons.set_interface(primary, redundant);
        if self.beacons.has_address() {
            self.bootstrap.on_address(now);
        }
        self.peer_list.distrust_digests(now + self.peers.timeout);
        self.solicit();
    }

    /// A node that takes up a role looks for its counterparts at once.
    pub(crate) fn advertise(&mut self, advertisement: Advertisement) {
        if self.beacons.advertise(advertisement) {
            self.solicit();
        }
    }

    /// Returns the address of the beacon's sender, unless that node had already closed.
    pub(crate) fn on_beacon(
        &mut self,
        now: Time,
        from: PacketSource,
        header: Header,
        beacon: &Beacon<'_>,
    ) -> Option<SocketAddr> {
        if self.bootstrap.has_registry() && from.via == Via::Multicast {
            return None;
        }
        let (interval, timeout) = (self.peers.beacon_interval, self.peers.timeout);
        let same_domain = header.domain == self.own.domain;
        let own = self.beacons.advertisement();
        let is_counterpart = same_domain
            && header.source != self.own.source
            && (beacon.publishes && own.subscribes || beacon.subscribes && own.publishes);
        if from.via == Via::Unicast {
            let addresses =
                [from.address, beacon.address, beacon.redundant.unwrap_or(beacon.address)];
            self.bootstrap.on_unicast_beacon(now, header.source, addresses, &self.peers);
            if same_domain && !beacon.leaving {
                self.bootstrap.on_answer(header.source, addresses, &self.peers);
            }
        }
        let peer = self.peers.admit(now, header, from.address)?;
        let before = (peer.version, peer.address);
        let observed = peer.on_beacon(now, from, beacon, timeout);
        let has_changed = beacon.leaving || before != (peer.version, peer.address);
        // Multicast may work in one direction only, so a new counterpart gets a unicast beacon.
        let needs_introduction = is_counterpart && !peer.knows_us && !beacon.leaving;
        peer.knows_us |= beacon.solicit;
        let answer = UnicastBeacon::to(peer, !beacon.solicit, now, interval);
        self.peers.changes += u64::from(has_changed);
        if beacon.solicit || needs_introduction {
            self.beacons.queue(UnicastBeacon { to: observed, ..answer });
        }
        let has_digest = same_domain && from.via == Via::Unicast && beacon.peer_list != 0;
        if has_digest
            && (beacon.peer_list != self.peers.digest(observed)
                || !self.peer_list.trusts_digests(now))
            && let Some(peer) = self.peers.get_mut(header.source).filter(|peer| !peer.closed)
        {
            peer.owed_digest = answer.direct;
            self.peer_list.consider(now, peer, observed, beacon.peer_list);
        }
        Some(answer.to)
    }

    /// Sends a peer a unicast beacon, in case no multicast or answer of this node has reached it.
    pub(crate) fn introduce_self(&mut self, now: Time, node: NodeId) {
        if let Some(peer) = self.peers.get(node) {
            self.beacons.queue(UnicastBeacon::to(peer, false, now, self.peers.beacon_interval));
        }
    }

    /// Lists the nodes that `asker` could reach from an index on. Returns whether more remain.
    pub(crate) fn list_nodes(&self, asker: SocketAddr, from: usize, list: &mut ListWriter) -> bool {
        let own = ListedNode { id: self.own.source, address: self.address() };
        // The asker may reach a node on only one of that node's two networks.
        let each_address = |node: ListedNode| {
            let other = self.peers.get(node.id).and_then(|peer| peer.other_address(node.address));
            [node].into_iter().chain(other.map(|address| ListedNode { address, ..node }))
        };
        let nodes = self.peers.reachable_from(asker).chain([own]);
        !nodes.flat_map(each_address).skip(from).all(|node| list.push(&node))
    }

    /// `size` is the length of the listing's datagram.
    #[cold]
    pub(crate) fn on_listing(
        &mut self,
        now: Time,
        node: NodeId,
        (listing, size): (&Listing<'_>, usize),
        amplification: &mut AmplificationLimit,
    ) {
        if let Some(validated) = amplification.end_validation(listing) {
            self.peer_list.on_validated(validated);
            self.survey.on_validated(validated);
        } else if listing.list == ListKind::Nodes {
            // The listing's bytes pay for the beacons to the addresses that it names.
            let addresses = self.on_peer_list(now, node, listing);
            addresses.iter().for_each(|&to| amplification.credit(to, size / addresses.len()));
        } else {
            self.survey.on_listing(node, listing, size);
        }
    }

    /// Returns the addresses that will now be sent a beacon.
    fn on_peer_list(&mut self, now: Time, node: NodeId, page: &Listing<'_>) -> Vec<SocketAddr> {
        let (valid_until, mut addresses) = (now + self.peers.timeout, Vec::new());
        let Some(peer) = self.peers.get_mut(node) else { return addresses };
        if !self.peer_list.on_listing(now, peer, page, valid_until) {
            return addresses;
        }
        self.bootstrap.search.on_step(now);
        let others = || page.nodes.iter().filter(|listed| listed.id != self.own.source);
        for unknown in others().filter(|listed| self.peers.get(listed.id).is_none()) {
            self.bootstrap.seeds.introduce(now, unknown);
            addresses.push(unknown.address);
        }
        // Two nodes that move at once try each other's old addresses, and need a third node's list.
        let has_moved = !self.peer_list.trusts_digests(now);
        for listed in others().filter(|_| has_moved) {
            let is_elsewhere = |peer: &&Peer| !peer.closed && !peer.is_at(listed.address);
            if let Some(peer) = self.peers.get(listed.id).filter(is_elsewhere) {
                let beacon = UnicastBeacon::to(peer, true, now, self.peers.beacon_interval);
                self.beacons.queue(UnicastBeacon { to: listed.address, ..beacon });
                addresses.push(listed.address);
            }
        }
        addresses
    }

    /// Returns the nodes that have been silent for `node-timeout`. Nodes whose beacons are merely
    /// overdue are asked for one, so that packet loss alone does not make a node seem dead.
    pub(crate) fn expire_silent(&mut self, now: Time) -> Vec<NodeId> {
        let interval = self.peers.beacon_interval;
        let on_overdue =
            |peer: &Peer| self.beacons.queue(UnicastBeacon::to(peer, true, now, interval));
        let silent = self.peers.sweep(now, on_overdue);
        silent.iter().for_each(|peer| self.bootstrap.on_silent(now, peer));
        silent.iter().map(|peer| peer.id).collect()
    }

    #[inline]
    pub(crate) fn send(&mut self, now: Time, tx: &mut TxContext<'_>) {
        self.bootstrap.on_time(now);
        if self.beacons.is_due(now) {
            let multicasts = !self.bootstrap.has_registry();
            if self.beacons.announce(now, multicasts, &mut self.peers, tx) {
                self.bootstrap.search.on_step(now);
            }
        }
        if now >= self.bootstrap.deadline() {
            let call = |to| self.beacons.queue(UnicastBeacon::to_unknown(to));
            self.bootstrap.call_absent(now, &self.peers, tx, call);
        }
        self.beacons.send_queued(&self.peers, tx);
        self.peer_list.send(tx);
        self.survey.send(now, tx);
    }

    pub(crate) fn send_leave(&self, now: Time, tx: &mut TxContext<'_>) {
        self.beacons.send_leave(now, !self.bootstrap.has_registry(), &self.peers, tx);
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Time {
        let timers = self.beacons.deadline().min(self.peers.sweep_due());
        timers.min(self.bootstrap.deadline()).min(self.survey.deadline())
    }
}
